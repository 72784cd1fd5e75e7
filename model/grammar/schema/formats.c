#include "model/grammar/schema/formats.h"

#include "base/macros.h"

#define FOURTH "(0[48]|[2468][048]|[13579][26])"
#define DAY_OF_ANY_YEAR                                                                            \
    "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
#define DATE "((?!0000)\\d{4}-" DAY_OF_ANY_YEAR "|(\\d\\d" FOURTH "|" FOURTH "00)-02-29)"
#define HOUR_MINUTE "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME HOUR_MINUTE ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" HOUR_MINUTE ")"

#define UNITS(letter) "\\d{1,6}" letter
#define MAYBE_UNITS(letter) "(" UNITS(letter) ")?"
#define DURATION_TIME "(T(?=\\d)" MAYBE_UNITS("H") MAYBE_UNITS("M") MAYBE_UNITS("S") ")?"
#define DURATION_DATE MAYBE_UNITS("Y") MAYBE_UNITS("M") MAYBE_UNITS("D")
#define DURATION "P(" UNITS("W") "|(?=.)" DURATION_DATE DURATION_TIME ")"

#define HEX "[0-9a-fA-F]"
#define UUID(version, variant)                                                                     \
    HEX "{8}-" HEX "{4}-" version HEX "{3}-" variant HEX "{3}-" HEX "{12}"

#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define IPV4 OCTET "(\\." OCTET "){3}"
/* Up to `count` + 1 groups, or none. */
#define GROUPS(count) "(" HEX "{1,4}(:" HEX "{1,4}){0," #count "})?"
#define SHORTENED(before, after) "|(" HEX "{1,4}:){" #before "}:" GROUPS(after)
#define IPV6                                                                                       \
    "(" HEX "{1,4}:){7}" HEX "{1,4}|::ffff:" IPV4 "|::" GROUPS(6) SHORTENED(1, 5) SHORTENED(2, 4)  \
        SHORTENED(3, 3) SHORTENED(4, 2) SHORTENED(5, 1) SHORTENED(6, 0) "|(" HEX "{1,4}:){7}:"

#define LABEL "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
/* Labels of any length keep the automaton small; the whole has a limit. */
#define LOOSE_LABEL "[a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*"
#define ATOM "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+"
#define EMAIL ATOM "(\\." ATOM ")*@(" LOOSE_LABEL "\\.)+[a-zA-Z]{2,}"

#define URI_CHARACTER(more) "([a-zA-Z0-9._~!$&'()*+,;=" more "-]|%" HEX HEX ")"
#define SCHEME "[a-zA-Z][a-zA-Z0-9+.-]*:"
#define AUTHORITY "//(" URI_CHARACTER(":") "+@)?[a-zA-Z0-9._~-]*(:\\d{1,5})?"
#define PATH URI_CHARACTER(":@/") "*"
#define QUERY_FRAGMENT "(\\?" URI_CHARACTER(":@/?") "*)?(#" URI_CHARACTER(":@/?") "*)?"
#define URI SCHEME "(" AUTHORITY "(/" PATH ")?|(?!//)" PATH ")" QUERY_FRAGMENT
#define RELATIVE_URI "(?!//)" URI_CHARACTER("@") "*(/" PATH ")?" QUERY_FRAGMENT

#define ANY_IP IPV4 "|" IPV6
#define IPV4_INTERFACE IPV4 "/(3[0-2]|[12]?\\d)"
#define IPV6_INTERFACE "(" IPV6 ")/(12[0-8]|1[01]\\d|[1-9]?\\d)"
#define BASE64(digit) "(" digit "{4})*(" digit "[AQgw]==|" digit "{2}[AEIMQUYcgkosw048]=)?"
#define VERSIONED_UUID(version)                                                                    \
    {                                                                                              \
        "uuid" #version, WHOLE(UUID(#version, "[89abAB]")), UINT32_MAX, NULL                       \
    }

#define WHOLE(pattern) "^(" pattern ")$"

static const struct format formats[] = {
    {"date", WHOLE(DATE), UINT32_MAX, NULL},
    {"time", WHOLE(TIME), UINT32_MAX, NULL},
    {"date-time", WHOLE(DATE "T" TIME), UINT32_MAX, NULL},
    {"duration", WHOLE(DURATION), UINT32_MAX, NULL},
    {"email", WHOLE(EMAIL), 254, NULL},
    {"hostname", WHOLE(LABEL "(\\." LABEL ")*"), 253, "^(?=.{1,253}\\.?$)" /* as Zod's starts */},
    {"ipv4", WHOLE(IPV4), UINT32_MAX, NULL},
    {"ipv6", WHOLE(IPV6), UINT32_MAX, NULL},
    {"uri", WHOLE(URI), UINT32_MAX, NULL},
    {"uri-reference", WHOLE(URI "|" RELATIVE_URI), UINT32_MAX, NULL},
    {"uuid", WHOLE(UUID(HEX, HEX)), UINT32_MAX, NULL},
    /* The rest are Pydantic's. */
    VERSIONED_UUID(1),
    VERSIONED_UUID(3),
    VERSIONED_UUID(4),
    VERSIONED_UUID(5),
    VERSIONED_UUID(6),
    VERSIONED_UUID(7),
    VERSIONED_UUID(8),
    {"base64", WHOLE(BASE64("[A-Za-z0-9+/]")), UINT32_MAX, NULL},
    {"base64url", WHOLE(BASE64("[A-Za-z0-9_-]")), UINT32_MAX, NULL},
    {"ipvanyaddress", WHOLE(ANY_IP), UINT32_MAX, NULL},
    {"ipv4interface", WHOLE(IPV4_INTERFACE), UINT32_MAX, NULL},
    {"ipv6interface", WHOLE(IPV6_INTERFACE), UINT32_MAX, NULL},
    {"ipvanyinterface", WHOLE(IPV4_INTERFACE "|" IPV6_INTERFACE), UINT32_MAX, NULL},
    {"directory-path", "", UINT32_MAX, NULL},
    {"file-path", "", UINT32_MAX, NULL},
    {"binary", "", UINT32_MAX, NULL},
    {"password", "", UINT32_MAX, NULL},
    {"path", "", UINT32_MAX, NULL},
};

bool format_is_label(struct text name)
{
    static const char *const labels[] = {
        "base64", "base64url", "cidrv4",      "cidrv6",   "cuid",      "cuid2",
        "e164",   "ends_with", "hex",         "includes", "ksuid",     "lowercase",
        "mac",    "nanoid",    "starts_with", "ulid",     "uppercase", "xid",
    };
    for (size_t i = 0; i < COUNT_OF(labels); i++)
        if (text_equal(name, text_of(labels[i]))) return true;
    return false;
}

const struct format *format_find(struct text name)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (text_equal(name, text_of(formats[i].name))) return &formats[i];
    return NULL;
}

bool format_yields_to_pattern(const struct format *format)
{
    return strcmp(format->name, "time") == 0 || strcmp(format->name, "date-time") == 0;
}

const struct integer_format *integer_format_find(struct text name)
{
    static const struct integer_format all[] = {
        {"int8", INT8_MIN, INT8_MAX},    {"uint8", 0, UINT8_MAX},
        {"int16", INT16_MIN, INT16_MAX}, {"uint16", 0, UINT16_MAX},
        {"int32", INT32_MIN, INT32_MAX}, {"uint32", 0, UINT32_MAX},
        {"int64", INT64_MIN, INT64_MAX}, {"uint64", 0, UINT64_MAX},
    };
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (text_equal(name, text_of(all[i].name))) return &all[i];
    return NULL;
}
