#include "server/api/json_writer.h"
#include "server/api/queries.h"

/* OPENAPI_FILE is openapi.json with the version filled in. */
__asm__(".pushsection .rodata\n"
        "OPENAPI_DOCUMENT: .incbin \"" OPENAPI_FILE "\"\n"
        ".byte 0\n"
        ".popsection");
extern const char OPENAPI_DOCUMENT[] __attribute__((visibility("hidden")));

bool query_openapi(const json_t *body, const struct served_model *model, struct buffer *out,
                   struct refusal *refusal)
{
    (void)body, (void)model, (void)refusal;
    write_json(out, OPENAPI_DOCUMENT);
    return true;
}
