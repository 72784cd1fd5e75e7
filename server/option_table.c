#include "server/option_table.h"

#include "server/options.h"

#define AT(member) offsetof(struct options, member)
#define MAX_COUNT 0x1p30
#define MAX_BYTES 0x1p50
#define MAX_SECONDS 1e7

const struct option_spec OPTION_SPECS[] = {
    {"model", "MODEL", OPTION_STRING, AT(model), NULL, 0, 0,
     "A folder or a Hugging Face name; the same as the argument"},
    {"revision", "REVISION", OPTION_STRING, AT(revision), NULL, 0, 0,
     "The branch, tag or commit to download, if not main"},
    {"load-format", "auto|safetensors|dummy", OPTION_CHOICE, AT(load_format), "auto", 0, 0,
     "dummy makes random weights from config.json alone, for timing"},
    {"served-model-name", "NAME...", OPTION_NAMES, AT(api.model_names), NULL, 0, 0,
     "The names that requests may use in place of MODEL; replies carry the first"},
    {"host", "HOST", OPTION_STRING, AT(host), "127.0.0.1", 0, 0,
     "The address to listen on; 0.0.0.0 opens the server to the network"},
    {"port", "PORT", OPTION_COUNT, AT(port), "8000", 0, UINT16_MAX,
     "The port to listen on; 0 takes a free one"},
    {"allowed-origins", "ORIGIN...", OPTION_NAMES, AT(api.allowed_origins), NULL, 0, 0,
     "The web origins whose pages may call the server; * allows all"},

    {"device", "auto|cpu|cuda", OPTION_CHOICE, AT(engine.device), "auto", 0, 0,
     "Where the model runs; auto takes a GPU if there is one"},
    {"threads", "N", OPTION_COUNT, AT(engine.threads), "auto", 1, 1024,
     "CPU threads for the model; auto follows affinity and cgroup limits"},
    {"max-model-len", "N", OPTION_COUNT, AT(engine.max_model_len), "auto", 1, MAX_COUNT,
     "Tokens in a prompt and its reply; auto is the model's context, or what the cache holds"},
    {"max-num-seqs", "N", OPTION_COUNT, AT(engine.max_num_seqs), "auto", 1, 0x1p16,
     "Sequences that run at once"},
    {"max-num-batched-tokens", "N", OPTION_COUNT, AT(engine.max_num_batched_tokens), "auto", 1,
     0x1p20, "Tokens in one step"},
    {"kv-cache-memory-bytes", "BYTES", OPTION_BYTES, AT(engine.kv_cache_memory_bytes), "auto", 1,
     MAX_BYTES, "The size of the KV cache"},
    {"gpu-memory-utilization", "FRACTION", OPTION_FRACTION, AT(engine.gpu_memory_utilization),
     "auto", 0.01, 1, "The share of the GPU's memory for the weights and the cache"},

    {"max-connections", "N", OPTION_COUNT, AT(http.max_connections), "8192", 1, MAX_COUNT,
     "Open connections; more get 503"},
    {"max-num-queued-reqs", "N", OPTION_COUNT, AT(api.limits.max_queued), "4096", 1, MAX_COUNT,
     "Requests that wait or run; more get 429"},
    {"max-head-bytes", "BYTES", OPTION_BYTES, AT(http.max_head_bytes), "16K", 256, 0x1p20,
     "A request's line and headers; more gets 431"},
    {"max-body-bytes", "BYTES", OPTION_BYTES, AT(http.max_body_bytes), "32M", 1, MAX_COUNT,
     "A request's body; more gets 413"},
    {"max-reply-bytes", "BYTES", OPTION_BYTES, AT(api.limits.max_reply_bytes), "128M", 1, MAX_BYTES,
     "The expected size of a reply that is not streamed; more gets 400"},
    {"max-buffered-bytes", "BYTES", OPTION_BYTES, AT(http.max_buffered_bytes), "auto", 1, MAX_BYTES,
     "Memory for all large bodies and replies; auto is four of the largest; more gets 503"},
    {"max-unsent-bytes", "BYTES", OPTION_BYTES, AT(http.max_unsent_bytes), "64K", 1, MAX_COUNT,
     "Bytes that may wait for a slow reader before its stream pauses"},
    {"max-choices", "N", OPTION_COUNT, AT(api.limits.max_choices), "2048", 1, 0x1p16,
     "A request's prompts times its n; more gets 400"},
    {"max-stops", "N", OPTION_COUNT, AT(api.limits.max_stops), "64", 0, 1024,
     "A request's stop strings; more gets 400"},
    {"max-logprobs", "N", OPTION_COUNT, AT(api.limits.max_logprobs), "20", 0, MAX_TOP_LOGPROBS,
     "The most that a request's logprobs may be"},

    {"head-timeout", "SECONDS", OPTION_SECONDS, AT(http.head_timeout_ms), "10", 0.1, MAX_SECONDS,
     "Time for a request's line and headers to arrive; then 408"},
    {"body-timeout", "SECONDS", OPTION_SECONDS, AT(http.body_timeout_ms), "30", 0.1, MAX_SECONDS,
     "The longest pause in a request's body; then 408"},
    {"idle-timeout", "SECONDS", OPTION_SECONDS, AT(http.idle_timeout_ms), "120", 0.1, MAX_SECONDS,
     "Time that a connection stays open between requests"},
    {"stall-timeout", "SECONDS", OPTION_SECONDS, AT(http.stall_timeout_ms), "60", 0.1, MAX_SECONDS,
     "Time that a client may leave its reply unread before it is dropped"},
    {"shutdown-timeout", "SECONDS", OPTION_SECONDS, AT(shutdown_timeout_ms), "30", 0, MAX_SECONDS,
     "Time for running requests to finish after SIGTERM or SIGINT"},
    {0},
};
