/* HTTP, through the routes and each dialect's reader, to the internal request. An input is a JSON
 * object of paths and the bodies to post to them; or, if it is no JSON, what a client sends.
 *
 * There is no socket, and the engine never starts: see accepted_request.c. */
#include <jansson.h>

#include "base/log.h"
#include "server/api/api.h"
#include "server/http/connection.h"
#include "server/options.h"
#include "tests/fuzz/json_input.h"

#define CONFIG                                                                                     \
    "{\"model_type\": \"llama\", \"vocab_size\": 320, \"eos_token_id\": 304, \"hidden_size\": 8,"  \
    " \"intermediate_size\": 8, \"num_attention_heads\": 1, \"num_hidden_layers\": 1}"

/* A way to write a prompt. The tokenizer is tiny-llama's, with other added tokens. */
struct form {
    char *template_option;
    const char *added_tokens[8];
};

static const struct form FORMS[] = {
    {"--chat-template=tests/e2e/templates/tagged.jinja",
     {"<|im_end|>", "<|im_start|>", "<think>", "</think>", "<tool_call>", "</tool_call>"}},
    {NULL,
     {"<|return|>", "<|call|>", "<|start|>", "<|end|>", "<|message|>", "<|channel|>",
      "<|constrain|>"}},
};

struct server {
    struct options options;
    struct served_model model;
    uv_loop_t loop;
    struct api api;
    struct http_listener listener;
};

/* A line for each request would bury libFuzzer's own. */
__typeof__(log_line_or_drop) drop_log_line __asm__("__wrap_log_line_or_drop");
void drop_log_line(uint64_t *dropped_count, const char *format, ...)
{
    (void)dropped_count, (void)format;
}

static void check_json_body(struct text body, int status)
{
    json_t *root = json_loadb(body.data, body.length, JSON_ALLOW_NUL, NULL);
    CHECK(json_is_object(root));
    const json_t *message = json_object_get(json_object_get(root, "error"), "message");
    CHECK((status == 200) == (json_string_length(message) == 0));
    json_decref(root);
}

/* Returns the status. No input may get a 5xx, which clients would send again. */
static int check_response(struct text response, bool is_head)
{
    struct text proceed = text_of("HTTP/1.1 100 Continue\r\n\r\n");
    if (text_starts_with(response, proceed))
        response = (struct text){response.data + proceed.length, response.length - proceed.length};
    const char *head_end = memmem(response.data, response.length, "\r\n\r\n", strlen("\r\n\r\n"));
    CHECK(head_end && text_starts_with(response, text_of("HTTP/1.1 ")));
    char *head = strndup(response.data, head_end - response.data);
    CHECK(head);
    int status = (int)strtol(head + strlen("HTTP/1.1 "), NULL, 10);
    CHECK(status == 200 || (status >= 400 && status < 500));

    struct text body = {head_end + strlen("\r\n\r\n"), 0};
    body.length = response.data + response.length - body.data;
    const char *length = strstr(head, "\r\nContent-Length: ");
    CHECK(length && body.length == (is_head ? 0 : strtoul(strchr(length, ' '), NULL, 10)));
    if (!is_head && (status != 200 || strstr(head, "\r\nContent-Type: application/json")))
        check_json_body(body, status);
    free(head);
    return status;
}

static int answer(struct server *server, struct http_connection *connection)
{
    struct http_handler handler = server->listener.handler;
    handler.handle(handler.context, connection, &connection->request);
    parser_reset(connection);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    CHECK(connection->state == CONNECTION_FLUSHING && api_is_idle(&server->api));
    int status = check_response(buffer_text(&connection->waiting), connection->is_head);
    buffer_free(&connection->waiting);
    if (connection->keep_alive) connection->state = CONNECTION_IDLE;
    return status;
}

/* Returns the statuses of the responses, as ints. */
static struct buffer converse(struct server *server, struct text input, size_t piece_bytes)
{
    /* With a write that never ends, each response stays in `waiting`. */
    struct http_connection connection = {
        .listener = &server->listener, .socket.loop = &server->loop, .is_writing = true};
    parser_init(&connection);
    struct buffer statuses = {0};
    for (size_t used = 0; used < input.length && connection.state < CONNECTION_ANSWERING;) {
        struct text piece = {input.data + used, MIN(piece_bytes, input.length - used)};
        used += parser_feed(&connection, piece);
        if (connection.state == CONNECTION_ANSWERING)
            buffer_append(&statuses, &(int){answer(server, &connection)}, sizeof(int));
    }
    parser_reset(&connection);
    buffer_free(&connection.waiting);
    server->listener.buffered_bytes -= connection.charged_bytes;
    return statuses;
}

static void check_cuts_change_nothing(struct server *server, struct text input)
{
    struct buffer whole = converse(server, input, input.length), cut = converse(server, input, 1);
    CHECK(text_equal(buffer_text(&whole), buffer_text(&cut)));
    buffer_free(&whole);
    buffer_free(&cut);
}

static void post_each(struct server *server, json_t *bodies)
{
    const char *path;
    json_t *value;
    json_object_foreach(bodies, path, value)
    {
        char *body = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
        struct buffer request = {0};
        CHECK(body);
        buffer_printf(&request, "POST %s HTTP/1.1\r\nContent-Length: %zu\r\n\r\n%s", path,
                      strlen(body), body);
        struct buffer statuses = converse(server, buffer_text(&request), request.length);
        CHECK(statuses.length > 0);
        buffer_free(&statuses);
        buffer_free(&request);
        free(body);
    }
}

static void write_model(const char *folder, const struct form *form)
{
    json_t *tokenizer = json_load_file("tests/fixtures/tiny-llama/tokenizer.json", 0, NULL);
    json_t *added = json_object_get(tokenizer, "added_tokens");
    CHECK(json_array_clear(added) == 0);
    for (const char *const *token = form->added_tokens; *token; token++)
        json_array_append_new(
            added, json_pack("{ss sb}", "content", *token, "special", strchr(*token, '|') != NULL));
    json_t *files = json_pack("{so ss}", "tokenizer.json", tokenizer, "config.json", CONFIG);
    write_member(folder, files, "tokenizer.json");
    write_member(folder, files, "config.json");
    json_decref(files);
}

/* The limits are low enough for an input to reach them. */
static void start(struct server *server, const struct form *form)
{
    void *folder;
    CHECK(folder_setup(&folder) == 0);
    write_model(folder, form);
    char *arguments[] = {"tiny",
                         "--load-format=dummy",
                         "--device=cpu",
                         "--threads=1",
                         "--kv-cache-memory-bytes=8M",

                         "--allowed-origins=http://page",
                         "--max-head-bytes=1024",
                         "--max-body-bytes=3000",
                         form->template_option,
                         NULL};
    struct options *options = &server->options;
    struct error error;
    CHECK(options_parse(options, arguments, (char *[]){NULL}, &error));
    options->engine.folder = folder;
    CHECK(served_model_load(&server->model, &options->engine, &options->api, &error));
    CHECK(folder_teardown(&folder) == 0);
    CHECK(uv_loop_init(&server->loop) == 0);
    CHECK(api_init(&server->api, &server->loop, &options->api, &error));
    api_open(&server->api, &server->model);
    server->listener.limits = options->http;
    server->listener.handler = api_handler(&server->api);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct server servers[COUNT_OF(FORMS)]; /* too slow to start each time */
    json_t *bodies = json_loadb((const char *)data, size, JSON_ALLOW_NUL, NULL);
    for (size_t i = 0; i < COUNT_OF(servers); i++) {
        if (!servers[i].api.model) start(&servers[i], &FORMS[i]);
        post_each(&servers[i], bodies);
    }
    if (!bodies) check_cuts_change_nothing(servers, (struct text){(const char *)data, size});
    json_decref(bodies);
    return 0;
}
