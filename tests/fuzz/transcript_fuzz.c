/* The load client's reading of a streamed reply: the verdict does not depend on how it is cut up.
 */
#include "client/transcript.h"
#include "tests/fuzz/fuzz.h"

static struct transcript read_in_pieces(struct text body, size_t piece_bytes)
{
    struct transcript transcript = {.keeps_text = true};
    for (size_t done = 0; done < body.length; done += piece_bytes) {
        struct text piece = {body.data + done, MIN(piece_bytes, body.length - done)};
        if (!transcript_feed(&transcript, HTTP_OK, piece, done)) break;
    }
    transcript_finish(&transcript, HTTP_OK, NULL, body.length);
    return transcript;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text body = {(const char *)data, size};
    struct transcript whole = read_in_pieces(body, size), bytes = read_in_pieces(body, 1);
    CHECK(strcmp(whole.cause, bytes.cause) == 0);
    if (!transcript_has_failed(&whole)) {
        size_t count = transcript_chunk_count(&bytes);
        CHECK(count > 0 && count == transcript_chunk_count(&whole));
        CHECK(transcript_times_ns(&bytes)[count - 1] <= bytes.end_ns);
        CHECK(whole.output_tokens == bytes.output_tokens);
        CHECK(text_equal(buffer_text(&whole.text), buffer_text(&bytes.text)));
    }
    transcript_free(&whole);
    transcript_free(&bytes);
    return 0;
}
