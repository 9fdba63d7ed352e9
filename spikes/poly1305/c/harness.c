/* Verifies four messages under a secret key. With an argument, the messages are secret instead. */
#include <string.h>

#include "poly1305.h"
#include "vestigia.h"

#define MESSAGES 4

/* The first two take the decoy shortcuts. Under the fixed key the third needs the final reduction,
 * which a random key all but never does. */
static uint8_t messages[MESSAGES][40] = {"", {0}, "", "Two whole blocks, and half of another."};
static const size_t lengths[MESSAGES] = {0, 16, 16, 40};

static volatile int delivered;

int main(int argc, char **argv) {
  uint8_t key[32] = {2}, sent[MESSAGES][16], tag[16];
  (void)argv;
  memset(messages[2], 0xff, 16);
  for (int i = 0; i < MESSAGES; i++)
    poly1305(sent[i], messages[i], lengths[i], key);

  if (argc > 1)
    vestigia_secret(messages, sizeof messages);
  else
    vestigia_secret(key, sizeof key);
  int accepted = 1;
  for (int i = 0; i < MESSAGES; i++) {
    poly1305(tag, messages[i], lengths[i], key);
    accepted &= poly1305_equal(tag, sent[i]);
  }
  /* The peer learns whether its messages were accepted. */
  vestigia_public(&accepted, sizeof accepted);
  if (accepted) // site: Accepted
    delivered++;
}
