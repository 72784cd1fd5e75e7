#include "model/tokenizer/pre_tokenizer.h"

#include "model/tokenizer/component.h"
#include "model/tokenizer/unicode.h"

/* What ByteLevel means by use_regex. */
#define GPT2_PATTERN                                                                               \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

/* In the tokenizers library, Digits knows the numerals of Unicode 17, though patterns do not. */
#define DIGIT_PATTERN "[\\p{N}\\x{11DE0}-\\x{11DE9}\\x{16FF4}-\\x{16FF6}]"

/* Real patterns go back over a run a few times at most. One that explodes is stopped. */
enum { MATCH_STEPS_BASE = 100000, MATCH_STEPS_PER_BYTE = 32 };

static bool add_split(struct pre_tokenizer *pre_tokenizer, struct text pattern, bool is_literal,
                      enum split_behavior behavior, struct error *error)
{
    if (pre_tokenizer->split_count == SPLITS_MAX)
        return FAIL(error, "more than %d splits are not supported", SPLITS_MAX);
    pcre2_code *code =
        is_literal ? pattern_compile_literal(pattern, error) : pattern_compile(pattern, error);
    if (code)
        pre_tokenizer->splits[pre_tokenizer->split_count++] =
            (struct split){code, is_literal, behavior};
    return code != NULL;
}

static bool isolate(struct pre_tokenizer *pre_tokenizer, const char *regex, struct error *error)
{
    return add_split(pre_tokenizer, text_of(regex), false, SPLIT_AROUND_MATCHES, error);
}

static bool read_behavior(const json_t *component, enum split_behavior *behavior,
                          struct error *error)
{
    bool is_inverted = component_option_is_set(component, "invert");
    if (field_is(component, "behavior", "Isolated"))
        *behavior = SPLIT_AROUND_MATCHES;
    else if (field_is(component, "behavior", "Removed") && is_inverted)
        *behavior = SPLIT_KEEPING_ONLY_MATCHES;
    else if (field_is(component, "behavior", "MergedWithNext") && !is_inverted)
        *behavior = SPLIT_BEFORE_MATCHES;
    else if (field_is(component, "behavior", "MergedWithPrevious") && !is_inverted)
        *behavior = SPLIT_AFTER_MATCHES;
    else
        return FAIL(error, "Split with behavior \"%s\" and invert %s is not supported",
                    field_text(component, "behavior").data, is_inverted ? "true" : "false");
    return true;
}

static bool read_split(struct pre_tokenizer *pre_tokenizer, const json_t *component,
                       struct error *error)
{
    enum split_behavior behavior;
    if (!read_behavior(component, &behavior, error)) return false;
    const json_t *patterns = json_object_get(component, "pattern");
    const json_t *literal = json_object_get(patterns, "String");
    struct text pattern = json_text(literal ? literal : json_object_get(patterns, "Regex"));
    if (pattern.length == 0) return FAIL(error, "Split needs a String or a Regex");
    return add_split(pre_tokenizer, pattern, literal != NULL, behavior, error);
}

static bool read_metaspace(struct pre_tokenizer *pre_tokenizer, const json_t *component,
                           struct error *error)
{
    struct metaspace *metaspace = &pre_tokenizer->metaspace;
    if (pre_tokenizer->split_count || metaspace->mark.length)
        return FAIL(error, "Metaspace after another step is not supported");
    if (!metaspace_read(metaspace, component, error)) return false;
    return json_is_false(json_object_get(component, "split")) ||
           add_split(pre_tokenizer, literal_text(&metaspace->mark), true, SPLIT_BEFORE_MATCHES,
                     error);
}

static bool read_step(void *target, const json_t *component, struct error *error)
{
    struct pre_tokenizer *pre_tokenizer = target;
    if (pre_tokenizer->is_byte_level) return FAIL(error, "a step after ByteLevel is not supported");
    if (component_is(component, "Split")) return read_split(pre_tokenizer, component, error);
    if (component_is(component, "Metaspace"))
        return read_metaspace(pre_tokenizer, component, error);
    if (component_is(component, "Digits")) {
        bool singly = component_option_is_set(component, "individual_digits");
        return isolate(pre_tokenizer, singly ? DIGIT_PATTERN : DIGIT_PATTERN "+", error);
    }
    if (!component_is(component, "ByteLevel")) return component_refuse(component, error);
    pre_tokenizer->is_byte_level = true;
    if (!component_forbid_option(component, "add_prefix_space", error)) return false;
    return json_is_false(json_object_get(component, "use_regex")) ||
           isolate(pre_tokenizer, GPT2_PATTERN, error);
}

bool pre_tokenizer_load(struct pre_tokenizer *pre_tokenizer, const json_t *component,
                        struct error *error)
{
    return component_read(component, "pretokenizers", read_step, pre_tokenizer, error);
}

void pre_tokenizer_free(struct pre_tokenizer *pre_tokenizer)
{
    for (size_t i = 0; i < pre_tokenizer->split_count; i++)
        pcre2_code_free(pre_tokenizer->splits[i].pattern);
}

struct splitting {
    const struct pre_tokenizer *pre_tokenizer;
    const char *text;    /* words are cut from this */
    const char *subject; /* regexes run on this, which has the same offsets */
    pcre2_match_data *match;
    pcre2_match_context *limits;
    word_consumer *consume;
    void *context;
};

/* Cuts the bytes from `start` to `end` with the split at `level` and those after it. */
static bool split_piece(const struct splitting *job, size_t level, size_t start, size_t end)
{
    if (start == end) return true;
    if (level == job->pre_tokenizer->split_count) {
        job->consume(job->context, (struct text){job->text + start, end - start});
        return true;
    }
    const struct split *split = &job->pre_tokenizer->splits[level];
    const size_t *found = pcre2_get_ovector_pointer(job->match);
    const char *subject = split->is_literal ? job->text : job->subject;
    bool keeps_gaps = split->behavior != SPLIT_KEEPING_ONLY_MATCHES;
    size_t piece_start = start, previous_end = SIZE_MAX;
    for (size_t at = start; at < end;) {
        int result = pcre2_match(split->pattern, (PCRE2_SPTR)subject + start, end - start,
                                 at - start, PCRE2_NO_UTF_CHECK, job->match, job->limits);
        if (result == PCRE2_ERROR_NOMATCH) break;
        if (result < 0) return false;
        size_t match_start = start + found[0], match_end = start + found[1];
        at = match_end;
        if (match_start == match_end && at < end) unicode_next((struct text){job->text, end}, &at);
        /* The tokenizers library skips an empty match where another has just ended. */
        if (match_end == previous_end) continue;
        previous_end = match_end;
        if (split->behavior != SPLIT_AFTER_MATCHES) {
            if (keeps_gaps && !split_piece(job, level + 1, piece_start, match_start)) return false;
            piece_start = match_start;
        }
        if (split->behavior != SPLIT_BEFORE_MATCHES) {
            if (!split_piece(job, level + 1, piece_start, match_end)) return false;
            piece_start = match_end;
        }
    }
    return !keeps_gaps || split_piece(job, level + 1, piece_start, end);
}

static bool split_text(const struct pre_tokenizer *pre_tokenizer, struct text text,
                       word_consumer *consume, void *context, struct error *error)
{
    struct buffer copy = {0};
    struct splitting job = {
        .pre_tokenizer = pre_tokenizer,
        .text = text.data,
        .subject = unicode_with_stand_ins(text, &copy),
        .match = pcre2_match_data_create(1, NULL),
        .limits = pcre2_match_context_create(NULL),
        .consume = consume,
        .context = context,
    };
    bool ok = (job.subject && job.match && job.limits) || FAIL_NO_MEMORY(error);
    if (ok) {
        size_t steps = MATCH_STEPS_BASE + MATCH_STEPS_PER_BYTE * text.length;
        pcre2_set_match_limit(job.limits, MIN(steps, UINT32_MAX));
        ok = split_piece(&job, 0, 0, text.length) ||
             FAIL(error, "the tokenizer's pattern backtracks too much on this text");
    }
    pcre2_match_context_free(job.limits);
    pcre2_match_data_free(job.match);
    buffer_free(&copy);
    return ok;
}

bool pre_tokenizer_split(const struct pre_tokenizer *pre_tokenizer, struct text text, bool is_first,
                         word_consumer *consume, void *context, struct error *error)
{
    if (text.length == 0) return true;
    if (!pre_tokenizer->metaspace.mark.length)
        return split_text(pre_tokenizer, text, consume, context, error);
    struct buffer marked = {0};
    metaspace_apply(&pre_tokenizer->metaspace, text, is_first, &marked);
    bool ok = marked.failed
                  ? FAIL_NO_MEMORY(error)
                  : split_text(pre_tokenizer, buffer_text(&marked), consume, context, error);
    buffer_free(&marked);
    return ok;
}
