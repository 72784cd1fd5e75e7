#include "model/grammar/json_string.h"

#include <utf8proc.h>

#include "base/utf8.h"

enum phase {
    BETWEEN_CHARACTERS,
    IN_UTF8,
    IN_COUNTED_UTF8, /* every ending has the same effect, which the place already shows */
    AFTER_BACKSLASH,
    IN_HEX,
    BEFORE_LOW_BACKSLASH, /* the second half of a surrogate pair */
    BEFORE_LOW_U,
    IN_LOW_HEX,
};

enum { UTF8_BITS = 6, HEX_BITS = 4, HEX_DIGITS = 4, SURROGATE_BITS = 10 };

static void measure_row(const struct char_dfa *dfa, const uint32_t *above, uint32_t *row)
{
    for (uint32_t from = 0; from < char_dfa_size(dfa); from++) {
        const struct char_state *state = char_dfa_state(dfa, from);
        uint32_t least = UNREACHABLE;
        for (uint32_t edge = state->first_edge; edge < state->end_edge; edge++)
            least = MIN(least, above[char_dfa_edge(dfa, edge)->to]);
        row[from] = least == UNREACHABLE ? least : least + 1;
    }
}

bool string_rule_measure(struct string_rule *rule, struct work *work)
{
    size_t size = char_dfa_size(&rule->dfa), rows = (size_t)rule->length.low + 1;
    if (!work_spend(work, rows * ELEMENT_COUNT(struct char_edge, rule->dfa.edges))) return false;
    rule->distances = work_allocate(work, rows * size, sizeof *rule->distances);
    if (!rule->distances || !char_dfa_distances(&rule->dfa, rule->distances, work)) return false;
    for (size_t state = 0; state < size; state++)
        if (rule->distances[state] != UNREACHABLE)
            rule->longest_distance = MAX(rule->longest_distance, rule->distances[state]);
    for (size_t row = 1; row < rows; row++)
        measure_row(&rule->dfa, &rule->distances[(row - 1) * size], &rule->distances[row * size]);
    return true;
}

size_t string_rule_bytes(const struct string_rule *rule)
{
    return rule->dfa.states.capacity + rule->dfa.edges.capacity +
           ((size_t)rule->length.low + 1) * char_dfa_size(&rule->dfa) * sizeof *rule->distances;
}

void string_rule_free(struct string_rule *rule)
{
    char_dfa_free(&rule->dfa);
    free(rule->distances);
}

uint32_t string_room(const struct string_rule *rule, uint32_t count)
{
    uint64_t needed = (uint64_t)count + rule->longest_distance;
    return needed < rule->length.high ? rule->length.high - needed : 0;
}

/* The first edge with one of the characters after which the string can be finished, or NULL. */
static const struct char_edge *find_edge(const struct string_rule *rule,
                                         const struct string_place *place, struct range characters)
{
    if (characters.low > characters.high) return NULL;
    uint32_t end = char_dfa_state(&rule->dfa, place->state)->end_edge;
    for (uint32_t i = char_dfa_seek(&rule->dfa, place->state, characters.low); i < end; i++) {
        const struct char_edge *edge = char_dfa_edge(&rule->dfa, i);
        if (edge->characters.low > characters.high) break;
        if (string_can_finish(rule, edge->to, place->count + 1)) return edge;
    }
    return NULL;
}

static void follow_edge(const struct string_rule *rule, struct string_place *place,
                        const struct char_edge *edge)
{
    bool counts = rule->length.high != UNBOUNDED || place->count < rule->length.low;
    *place = (struct string_place){.state = edge->to, .count = place->count + counts};
}

static const struct char_edge *take_character(const struct string_rule *rule,
                                              struct string_place *place, uint32_t character)
{
    const struct char_edge *edge = find_edge(rule, place, (struct range){character, character});
    if (edge) follow_edge(rule, place, edge);
    return edge;
}

static bool may_close(const struct string_rule *rule, const struct string_place *place)
{
    return char_dfa_state(&rule->dfa, place->state)->accepts && place->count >= rule->length.low;
}

bool string_rule_accepts(const struct string_rule *rule, struct text value)
{
    struct string_place place = {0};
    for (size_t i = 0; i < value.length;) {
        int32_t character;
        i += utf8proc_iterate((const uint8_t *)value.data + i, value.length - i, &character);
        if (!take_character(rule, &place, character)) return false;
    }
    return may_close(rule, &place);
}

/* The numbers that start with `bits` and have `missing` bits more. */
static struct range completions(uint32_t bits, uint32_t missing)
{
    return (struct range){bits << missing, ((bits + 1) << missing) - 1};
}

static bool take_utf8(const struct string_rule *rule, struct string_place *place, uint32_t bits,
                      uint32_t left)
{
    struct range characters = completions(bits, left * UTF8_BITS);
    const struct char_edge *edge = find_edge(rule, place, characters);
    if (!edge) return false;
    /* With no bit set yet, some endings would be overlong. */
    bool is_settled = edge->characters.low <= characters.low &&
                      edge->characters.high >= characters.high && bits != 0;
    if (is_settled) follow_edge(rule, place, edge);
    place->phase = !is_settled ? IN_UTF8 : left ? IN_COUNTED_UTF8 : BETWEEN_CHARACTERS;
    place->bits = is_settled ? 0 : bits;
    place->left = left;
    return true;
}

/* The least character that needs a lead byte and `continuations` more. */
static uint32_t least_encoded(uint32_t continuations)
{
    return continuations == 1 ? 0x80 : continuations == 2 ? 0x800 : FIRST_ASTRAL;
}

static bool take_lead_byte(const struct string_rule *rule, struct string_place *place, uint8_t byte)
{
    if (byte < 0xc2 || byte > 0xf4) return false;
    uint32_t left = byte < 0xe0 ? 1 : byte < 0xf0 ? 2 : 3;
    uint32_t bits = byte & (0x3f >> left);
    struct range characters = completions(bits, left * UTF8_BITS);
    characters.low = MAX(characters.low, least_encoded(left));
    return find_edge(rule, place, characters) && take_utf8(rule, place, bits, left);
}

static bool take_continuation(const struct string_rule *rule, struct string_place *place,
                              uint8_t byte, struct range *alike)
{
    if (!utf8_is_continuation(byte)) {
        *alike = byte < 0x80 ? (struct range){0, 0x7f} : (struct range){0xc0, 0xff};
        return false;
    }
    uint32_t left = place->left - 1;
    if (place->phase == IN_COUNTED_UTF8) {
        *alike = (struct range){0x80, 0xbf};
        place->left = left;
        if (!left) place->phase = BETWEEN_CHARACTERS;
        return true;
    }
    uint32_t bits = (uint32_t)place->bits << UTF8_BITS | (byte & 0x3f);
    bool is_overlong = !place->bits && bits << left * UTF8_BITS < least_encoded(place->left);
    return !is_overlong && take_utf8(rule, place, bits, left);
}

static bool take_plain_ascii(const struct string_rule *rule, struct string_place *place,
                             uint8_t byte, struct range *alike)
{
    if (byte < ' ') {
        *alike = (struct range){0, ' ' - 1};
        return false;
    }
    const struct char_edge *edge = take_character(rule, place, byte);
    if (!edge) return false;
    struct range unescaped = byte < '"'    ? (struct range){' ', '"' - 1}
                             : byte < '\\' ? (struct range){'"' + 1, '\\' - 1}
                                           : (struct range){'\\' + 1, 0x7f};
    *alike = range_overlap(unescaped, edge->characters);
    return true;
}

static bool take_escape(const struct string_rule *rule, struct string_place *place, uint8_t byte)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (byte == 'u') {
        place->phase = IN_HEX;
        place->left = HEX_DIGITS;
        return true;
    }
    const char *letter = memchr(letters, byte, sizeof letters - 1);
    return letter && take_character(rule, place, meanings[letter - letters]);
}

/* The characters whose surrogate pairs have their halves in these ranges. */
static struct range paired(struct range first, struct range second)
{
    first = range_overlap(first, (struct range){FIRST_SURROGATE, FIRST_LOW_SURROGATE - 1});
    second = range_overlap(second, (struct range){FIRST_LOW_SURROGATE, LAST_SURROGATE});
    if (first.low > first.high || second.low > second.high) return (struct range){1, 0};
    uint32_t base = FIRST_ASTRAL - FIRST_LOW_SURROGATE;
    return (struct range){base + ((first.low - FIRST_SURROGATE) << SURROGATE_BITS) + second.low,
                          base + ((first.high - FIRST_SURROGATE) << SURROGATE_BITS) + second.high};
}

static int hex_value(uint8_t byte)
{
    if (byte >= '0' && byte <= '9') return byte - '0';
    byte |= 'a' - 'A';
    return byte >= 'a' && byte <= 'f' ? byte - 'a' + 10 : -1;
}

/* In the second half of a pair, `bits` starts with the ten that the first half gave. */
static bool take_hex(const struct string_rule *rule, struct string_place *place, uint8_t byte)
{
    if (hex_value(byte) < 0) return false;
    uint32_t bits = (uint32_t)place->bits << HEX_BITS | hex_value(byte), left = place->left - 1;
    struct range units = completions(bits, left * HEX_BITS);
    if (place->phase == IN_LOW_HEX) {
        uint32_t first = FIRST_SURROGATE + (units.low >> 16);
        units = paired((struct range){first, first},
                       (struct range){units.low & UINT16_MAX, units.high & UINT16_MAX});
    }
    const struct char_edge *edge = find_edge(rule, place, units);
    if (edge && !left) {
        follow_edge(rule, place, edge);
        return true;
    }
    if (!edge && !find_edge(rule, place, paired(units, (struct range){0, UINT16_MAX})))
        return false;
    place->bits = left ? bits : bits - FIRST_SURROGATE;
    place->left = left ? left : HEX_DIGITS;
    if (!left) place->phase = BEFORE_LOW_BACKSLASH;
    return true;
}

static bool take_inner_byte(const struct string_rule *rule, struct string_place *place,
                            uint8_t byte, struct range *alike)
{
    switch ((enum phase)place->phase) {
    case BETWEEN_CHARACTERS:
        if (byte >= 0x80) return take_lead_byte(rule, place, byte);
        if (byte != '\\') return take_plain_ascii(rule, place, byte, alike);
        place->phase = AFTER_BACKSLASH;
        return find_edge(rule, place, (struct range){0, LAST_CODE_POINT});
    case IN_UTF8:
    case IN_COUNTED_UTF8:
        return take_continuation(rule, place, byte, alike);
    case AFTER_BACKSLASH:
        return take_escape(rule, place, byte);
    case IN_HEX:
    case IN_LOW_HEX:
        return take_hex(rule, place, byte);
    case BEFORE_LOW_BACKSLASH:
        place->phase = BEFORE_LOW_U;
        return byte == '\\';
    case BEFORE_LOW_U:
        place->phase = IN_LOW_HEX;
        return byte == 'u';
    }
    return false;
}

enum string_step string_take_byte(const struct string_rule *rule, struct string_place *place,
                                  uint8_t byte, struct range *alike)
{
    *alike = (struct range){byte, byte};
    if (place->phase == BETWEEN_CHARACTERS && byte == '"')
        return may_close(rule, place) ? STRING_CLOSED : STRING_REFUSED;
    return take_inner_byte(rule, place, byte, alike) ? STRING_GOES_ON : STRING_REFUSED;
}
