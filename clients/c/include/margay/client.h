/* libmargay-client calls services that have `framing: margay`, over UDP, TCP or RDMA. Its manual is
 * docs/c-client.md. Build with `pkg-config --cflags --libs margay-client`.
 *
 * Use a client from one thread at a time. The library starts no thread and raises no signal, so requests
 * move only during its calls. A time is in milliseconds unless its name ends in _us, and one that is
 * negative has no limit. */
#ifndef MARGAY_CLIENT_H
#define MARGAY_CLIENT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A status is an int. Later versions may add more, so take any that you do not know for a failure. */
enum {
  MARGAY_OK = 0,

  /* The service reports these. */
  MARGAY_BAD_REQUEST = 1,
  MARGAY_TOO_LARGE = 2,
  MARGAY_BUSY = 3,
  MARGAY_NO_HOST = 4,
  MARGAY_HOST_LOST = 5,
  MARGAY_TIMED_OUT = 6, /* The service's own timeout passed. */
  MARGAY_KERNEL_ERROR = 7,
  MARGAY_DEADLINE_PASSED = 8, /* See margay_client_set_deadline_us. */

  /* The library reports these. */
  MARGAY_NO_REPLY = -1,     /* The caller's timeout passed. */
  MARGAY_REFUSED = -2,      /* Nothing listens, or the server rejected the connection. */
  MARGAY_DISCONNECTED = -3, /* The connection has ended. Close the client, and open another. */
  MARGAY_INVALID = -4,      /* An argument is wrong. Nothing was sent. */
  MARGAY_SYSTEM_ERROR = -5,
  MARGAY_QUEUE_FULL = -6, /* 64 MiB of requests wait to be sent. Poll, and try again. */
  MARGAY_AGAIN = -7       /* margay_client_poll has no result yet. */
};

typedef struct margay_client margay_client; /* NOLINT(modernize-use-using) */

/* How a request ended. It belongs to the client, and lasts until the next margay_client_call,
 * margay_client_poll or margay_client_close. Later versions may add fields at its end. */
typedef struct margay_result { /* NOLINT(modernize-use-using) */
  uint64_t tag;                /* As given to margay_client_submit. */
  int status;
  const void* body; /* The reply, aligned for any type. Never null. */
  size_t size;
  const char* error; /* The cause of a failure, or "". */
  /* In microseconds. Both are -1, unless the request asked for timing and succeeded. */
  int64_t queued_us;  /* From its arrival at margay-nf until it was given to a worker. */
  int64_t at_host_us; /* From then until its reply had been read back. */
} margay_result;

/* `target` is HOST:PORT for UDP, tcp://HOST:PORT or rdma://HOST:PORT. An IPv6 address goes in brackets.
 * The timeout bounds connecting, but not the look-up of a name. On failure, *client is null. */
int margay_client_open(const char* target, int timeout_ms, margay_client** client);

/* Abandons the requests that are open. It waits for up to a second if one-way requests are still on their
 * way, and then tells whether they arrived. The client is freed in any case, and may be null. */
int margay_client_close(margay_client* client);

/* Gives each later request a deadline, which counts from its arrival at margay-nf. One that waits too long
 * for a worker is not run, and ends as MARGAY_DEADLINE_PASSED. A new client has none, and 0 is invalid.
 * margay-nf 0.1.0 answers a request that has one with MARGAY_BAD_REQUEST. */
int margay_client_set_deadline_us(margay_client* client, int64_t deadline_us);

/* Unless `wanted` is 0, each later request asks where its time went, and its result says. A new client does
 * not ask. margay-nf 0.1.0 answers a request that does with MARGAY_BAD_REQUEST. */
int margay_client_set_timing(margay_client* client, int wanted);

/* Sends a request, waits for its end, and returns its status. `result` may be null. Otherwise *result is
 * set whatever the status is, unless `client` is null. `body` may be that of the previous result. */
int margay_client_call(margay_client* client, const void* body, size_t size, int timeout_ms,
                       const margay_result** result);

/* A call whose reply is the service's description: JSON, with no null at its end. */
int margay_client_describe(margay_client* client, int timeout_ms, const margay_result** result);

/* Sends a one-way request, which is never answered. It waits only for the transport to take it. */
int margay_client_send(margay_client* client, const void* body, size_t size, int timeout_ms);

/* Starts a request and returns at once. `body` is free for other use afterwards. If the status is MARGAY_OK,
 * margay_client_poll gives exactly one result with this `tag`, at the latest when the timeout has passed. */
int margay_client_submit(margay_client* client, const void* body, size_t size, int timeout_ms, uint64_t tag);

/* Moves requests and replies, and sets *result to the next request that has ended, well or badly. Returns
 * MARGAY_AGAIN, and sets it to null, if none ends within `wait_ms`, or at once if none is pending. */
int margay_client_poll(margay_client* client, int wait_ms, const margay_result** result);

/* How many results margay_client_poll has yet to give. */
size_t margay_client_pending(const margay_client* client);

/* A descriptor for poll, select or epoll, which is readable while margay_client_poll has work to do. Do not
 * read or close it. It is the same for the life of the client. A negative value is a status. */
int margay_client_fd(margay_client* client);

/* The cause of the latest failure that a function returned to this thread. Never null. */
const char* margay_client_error(void);

/* Such as "ok", "busy" or "no_reply", and "unknown" for a status that this version lacks. */
const char* margay_client_status_name(int status);

/* The release that the library is from, such as "0.2.0". */
const char* margay_client_version(void);

#ifdef __cplusplus
}
#endif

#endif
