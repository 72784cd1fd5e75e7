#include "model/grammar/regex/char_set.h"

#include <utf8proc.h>

void char_set_add(struct buffer *set, struct range range, struct work *work)
{
    work_append(work, set, &range, sizeof range);
}

static int compare_ranges(const void *a, const void *b)
{
    return (int)((const struct range *)a)->low - (int)((const struct range *)b)->low;
}

void char_set_tidy(struct buffer *set, struct work *work)
{
    struct range *ranges = ELEMENTS(struct range, *set);
    uint32_t count = ELEMENT_COUNT(struct range, *set), last = 0;
    if (count < 2 || !work_spend(work, 16 * count)) return;
    qsort(ranges, count, sizeof *ranges, compare_ranges);
    for (uint32_t i = 1; i < count; i++) {
        if (ranges[i].low <= ranges[last].high + 1)
            ranges[last].high = MAX(ranges[last].high, ranges[i].high);
        else
            ranges[++last] = ranges[i];
    }
    set->length = (last + 1) * sizeof *ranges;
}

void char_set_invert(struct buffer *set, struct work *work)
{
    struct buffer inverse = {0};
    uint32_t next = 0;
    char_set_tidy(set, work);
    for (uint32_t i = 0; i < ELEMENT_COUNT(struct range, *set); i++) {
        struct range range = ELEMENTS(struct range, *set)[i];
        if (range.low > next) char_set_add(&inverse, (struct range){next, range.low - 1}, work);
        next = range.high + 1;
    }
    if (next <= LAST_CODE_POINT)
        char_set_add(&inverse, (struct range){next, LAST_CODE_POINT}, work);
    buffer_free(set);
    *set = inverse;
}

/* Each list ends with a range of zeros. */
struct named_class {
    char name, inverse_name;
    struct range agreed[10], disputed[4];
};

/* Python takes the digits and letters of every script, so those are in dispute. The digits are
 * added by add_digits_of_all_scripts(). */
static const struct named_class classes[] = {
    {'d', 'D', {{'0', '9'}}, {{0}}},
    {'w', 'W', {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}, {{0xaa, LAST_CODE_POINT}}},
    {'s',
     'S',
     {{'\t', '\r'},
      {' ', ' '},
      {0xa0, 0xa0},
      {0x1680, 0x1680},
      {0x2000, 0x200a},
      {0x2028, 0x2029},
      {0x202f, 0x202f},
      {0x205f, 0x205f},
      {0x3000, 0x3000}},
     {{0x1c, 0x1f}, {0x85, 0x85}, {0xfeff, 0xfeff}}},
    {'\n', '.', {{'\n', '\n'}}, {{'\r', '\r'}, {0x2028, 0x2029}}},
};

static void add_list(struct buffer *set, const struct range *ranges, struct work *work)
{
    for (; ranges->high; ranges++)
        char_set_add(set, *ranges, work);
}

static bool is_digit(uint32_t character)
{
    return utf8proc_category((int32_t)character) == UTF8PROC_CATEGORY_ND;
}

/* Unicode promises that they come in runs of ten, so every tenth code point finds them all. */
static void add_digits_of_all_scripts(struct buffer *set, struct work *work)
{
    enum { RUN_LENGTH = 10, END_OF_SCRIPTS = 0x20000 };
    if (!work_spend(work, END_OF_SCRIPTS / RUN_LENGTH)) return;
    for (uint32_t probe = 0; probe < END_OF_SCRIPTS; probe += RUN_LENGTH) {
        if (!is_digit(probe)) continue;
        struct range run = {probe, probe};
        while (is_digit(run.low - 1))
            run.low--;
        while (is_digit(run.high + 1))
            run.high++;
        char_set_add(set, run, work);
    }
}

void char_set_add_class(struct buffer *set, char name, bool is_generous, struct work *work)
{
    const struct named_class *named = classes;
    while (named->name != name && named->inverse_name != name)
        named++;
    bool is_inverse = name == named->inverse_name;
    struct buffer members = {0};
    add_list(&members, named->agreed, work);
    if (is_generous != is_inverse) add_list(&members, named->disputed, work);
    if (is_generous != is_inverse && named->name == 'd') add_digits_of_all_scripts(&members, work);
    if (is_inverse) char_set_invert(&members, work);
    work_append(work, set, members.data, members.length);
    buffer_free(&members);
}
