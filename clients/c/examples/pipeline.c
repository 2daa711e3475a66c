/* Sends each word to a service, all at once, and prints the replies as they come.
 *
 *   cc pipeline.c -o pipeline $(pkg-config --cflags --libs margay-client)
 *   ./pipeline tcp://127.0.0.1:7070 one two three
 */
#include <margay/client.h>
#include <stdio.h>
#include <string.h>

enum { TIMEOUT_MS = 6000 };

static int complain(const char* about, const char* cause) {
  fprintf(stderr, "%s: %s\n", about, cause);
  return 1;
}

int main(int argc, char** argv) {
  if (argc < 3) return complain("usage", "pipeline TARGET WORD...");

  margay_client* client;
  if (margay_client_open(argv[1], TIMEOUT_MS, &client) != MARGAY_OK)
    return complain(argv[1], margay_client_error());

  int failed = 0;
  for (int i = 2; i < argc; ++i) {
    if (margay_client_submit(client, argv[i], strlen(argv[i]), TIMEOUT_MS, (uint64_t)i) != MARGAY_OK)
      failed = complain(argv[i], margay_client_error());
  }

  /* Replies come in any order, so each one's tag says which word it answers. */
  const margay_result* result;
  while (margay_client_poll(client, -1, &result) == MARGAY_OK) {
    if (result->status == MARGAY_OK) {
      printf("%s: %.*s\n", argv[result->tag], (int)result->size, (const char*)result->body);
    } else {
      failed = complain(argv[result->tag], result->error);
    }
  }

  margay_client_close(client);
  return failed;
}
