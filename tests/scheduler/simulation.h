/* The real scheduler and cache between a fake device and clients that check every event against
 * what their request alone implies. */
#pragma once

#include "tests/scheduler/fake_matcher.h"
#include "tests/support/testing.h"

#define PAGE SLUICE_PAGE_TOKENS

#define ALL_FULL ((struct kv_layout){24, 1, 1, 0})
#define ALTERNATING(window) ((struct kv_layout){12, 2, 1, window})
#define MOSTLY_WINDOW(window) ((struct kv_layout){4, 7, 1, window}) /* Gemma 3: 22 and 4 */
#define ALL_WINDOW(window) ((struct kv_layout){32, 1, 0, window})

enum { CLIENT_MAX_TOKENS = 4400, CLIENT_MAX_LISTED = 4 };

struct client {
    struct generation request;
    uint32_t tokens[CLIENT_MAX_TOKENS]; /* the prompt, then the reply */
    uint32_t stop_tokens[CLIENT_MAX_LISTED];
    struct logit_bias biases[CLIENT_MAX_LISTED];
    struct grammar grammar; /* has followed the reply so far */

    struct sequence *sequence; /* freed at its finish event, so that ASan sees any later use */
    bool cancelled, paused;

    uint64_t digest; /* of the first `digested` tokens */
    uint32_t digested;
    uint32_t score_count, token_count, cached_tokens;
    enum finish_reason announced, finish; /* by its last token, and by its finish event */
};

struct simulation {
    struct scheduler scheduler;
    struct fake_device device;
    uint32_t steps_in_flight; /* the most */
    struct token_result *results[MAX_STEPS_IN_FLIGHT];
    uint64_t planned_steps, committed_steps, planned_rows;
    uint32_t unfinished_count;
};

void simulation_init(struct simulation *simulation, struct scheduler_limits limits,
                     uint32_t steps_in_flight);
/* Asserts that every client has finished, and every page and slot is free. */
void simulation_release(struct simulation *simulation);

/* Makes a plain request with a seeded prompt, which the caller may change before it is added. */
void client_init(struct client *client, uint64_t seed, uint32_t prompt_length, uint32_t max_tokens);
/* Starts its prompt like the prompt and reply of another. */
void client_share(struct client *client, const struct client *earlier, uint32_t token_count);
/* Gives its request a grammar that is stuck after so many tokens. */
void client_constrain(struct client *client, uint32_t tokens_until_stuck);
void simulation_add(struct simulation *simulation, struct client *client);
void simulation_cancel(struct simulation *simulation, struct client *client);
void simulation_pause(struct simulation *simulation, struct client *client, bool paused);

/* One turn of the engine's loop, and an audit. Returns the step that it planned, or NULL. */
const struct step *simulation_step(struct simulation *simulation);
/* Steps until every client has finished. Fails if the scheduler goes idle before that. */
void simulation_drain(struct simulation *simulation);
