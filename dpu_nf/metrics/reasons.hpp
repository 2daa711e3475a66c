#pragma once

#include "metrics/ledger.hpp"

namespace margay::nf {

struct Reason {
  const char* name;
  const char* advice;  ///< Null for what is no cause for a warning.
};

inline constexpr std::array<Reason, Tally<Drop>::kSize> kReasons{{
    {"bad_request", "the header does not suit the service's `framing`, or the kernel refused the body"},
    {"too_large", "the datagram is longer than `max_request`, or came in more than eight fragments"},
    {"busy", "the `backlog` was full, or they had queued too long for `timeout`; give it more workers"},
    {"no_host", "no host of the service is up, or the port gave them to a group with no ring for it"},
    {"host_lost", "the host went down while it held them"},
    {"timed_out", "there was no reply within `timeout`"},
    {"kernel_error", "the kernel failed, did not end the call, or asked for more than its reply room"},
    {"not_a_request", nullptr},
    {"not_allowed", "the source is outside `network.allow`, or is no single other machine"},
    {"reply_too_long",
     "a reply must fit one datagram (eight frames with dpdk), and under sockperf be no longer than its "
     "request (raise -m)"},
    {"tx_full",
     "the port cannot send replies as fast as they are made, its link is down, or they have no route"},
    {"reassembly_full",
     "more requests were partway through their fragments than `backlog`; raise it, or find what loses "
     "fragments"},
}};

inline constexpr std::array<const char*, Tally<Frame>::kSize> kFrameKinds{
    "arp",        "ping",       "malformed", "bad_checksum", "fragment", "truncated",
    "not_for_us", "no_service", "neighbour", "group_query",  "too_big",  "no_next_hop"};

}  // namespace margay::nf
