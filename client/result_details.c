/* What is known of each request, for --save-detailed. */
#include "client/json_values.h"
#include "client/result.h"
#include "client/secrets.h"

static json_t *list_gaps_s(const struct transcript *reply)
{
    json_t *gaps = json_array();
    const uint64_t *times_ns = transcript_times_ns(reply);
    for (size_t i = 1; i < transcript_chunk_count(reply); i++) {
        json_t *gap = json_real(seconds_between(times_ns[i - 1], times_ns[i]));
        if (json_array_append_new(gaps, gap) == 0) continue;
        json_decref(gaps);
        return NULL;
    }
    return gaps;
}

static json_t *masked_text(const struct transcript *reply)
{
    struct buffer masked = {0};
    secrets_mask(reply->secrets, buffer_text(&reply->text), &masked);
    json_t *text = masked.failed ? NULL : string_of(buffer_text(&masked));
    buffer_free(&masked);
    return text;
}

static json_t *describe_attempt(const struct attempt *attempt, uint64_t run_start_ns)
{
    const struct transcript *reply = &attempt->transcript;
    bool has_succeeded = attempt_has_succeeded(attempt);
    double ttft_s =
        has_succeeded ? seconds_between(attempt->start_ns, transcript_times_ns(reply)[0]) : 0;
    return json_pack("{sI sI sf so sf so ss}", "input_lens", (json_int_t)reply->input_tokens,
                     "output_lens", has_succeeded ? (json_int_t)reply->output_tokens : 0, "ttfts",
                     ttft_s, "itls", list_gaps_s(reply), "start_times",
                     seconds_between(run_start_ns, attempt->start_ns), "generated_texts",
                     masked_text(reply), "errors",
                     attempt->has_ended ? reply->cause : "interrupted");
}

bool result_add_details(json_t *result, const struct load_record *record)
{
    bool ok = true;
    for (uint32_t i = 0; ok && i < record->sent_count; i++) {
        json_t *details = describe_attempt(&record->attempts[i], record->start_ns), *value;
        ok = details != NULL;
        const char *key;
        json_object_foreach(details, key, value)
        {
            if (i == 0) json_object_set_new(result, key, json_array());
            ok &= json_array_append(json_object_get(result, key), value) == 0;
        }
        json_decref(details);
    }
    return ok;
}
