#pragma once

#include "metrics/ledger.hpp"

namespace margay::nf {

struct Reason {
  const char* name;
  const char* advice;  ///< Null for what is no cause for a warning.
};

inline constexpr std::array<Reason, Tally<Drop>::kSize> kReasons{{
    {"bad_request", "the header does not suit the service's `framing`, or the kernel refused the body"},
    {"too_large", "the request is longer than `max_request`, or came in more than eight fragments"},
    {"busy",
     "the `backlog` was full, or they had queued too long for `timeout`; give it more workers, or if it is a "
     "model, more threads or hosts"},
    {"no_host", "no host of the service is up, or the port gave them to a group with no ring for it"},
    {"host_lost", "the host went down while it held them"},
    {"timed_out", "there was no reply within `timeout`"},
    {"kernel_error",
     "the kernel failed, did not end the call, asked for more than its reply room, or took over 16 steps"},
    {"not_a_request", nullptr},
    {"not_allowed", "the source is outside `network.allow`, or is no single other machine"},
    {"reply_too_long",
     "a reply must fit one datagram (eight frames with dpdk) or its connection's length field, and under "
     "sockperf be no longer than its "
     "request (raise -m)"},
    {"tx_full",
     "the port cannot send replies as fast as they are made, its link is down, or they have no route"},
    {"reassembly_full",
     "more requests were partway through their fragments than `backlog`; raise it, or find what loses "
     "fragments"},
    {"client_gone", nullptr},
    {"rate_limited", "a client sent more than the service's `rate_limit`"},
    {"deadline_passed", "no worker could answer within the deadline that the client gave"},
}};

inline constexpr std::array<Reason, Tally<Closed>::kSize> kClosings{{
    {"by_client", nullptr},
    {"broken", nullptr},
    {"bad_framing",
     "a length was over 16 MiB, a message was not of the service's `framing`, or an RDMA client broke its "
     "protocol"},
    {"request_failed", nullptr},
    {"idle_timeout", nullptr},
    {"message_timeout",
     "a client took longer than `message_timeout` to send a message, or read nothing for as long"},
    {"stalled",
     "a client had all but stopped, and held memory that others waited for; raise `backlog_bytes` if it was "
     "honest"},
    {"max_connections", "the service had `max_connections` already"},
    {"no_resources", "margay-nf is out of file descriptors (ulimit -n) or of RDMA resources (ulimit -l)"},
    {"not_allowed", "the client is outside `network.allow`"},
    {"drained", nullptr},
}};

inline constexpr std::array<Reason, Tally<Heard>::kSize> kHeard{{
    {"found", nullptr},
    {"missing", nullptr},
    {"down", "it could not be asked"},
    {"timed_out", "there was no answer within the peer's `timeout`"},
    {"refused",
     "it answered with an error: a margay service counts the reason as a drop of its own, and Redis may lack "
     "its password, or the key a string"},
    {"too_long", "the answer was longer than the kernel has room for"},
    {"nonsense", "what came was no answer"},
    {"bad_question", "a memcached key has 1 to 250 bytes, and a margay question makes at most 8 hops"},
}};

inline constexpr std::array<const char*, Tally<Frame>::kSize> kFrameKinds{
    "arp",        "ping",       "malformed", "bad_checksum", "fragment", "truncated",
    "not_for_us", "no_service", "neighbour", "group_query",  "too_big",  "no_next_hop"};

}  // namespace margay::nf
