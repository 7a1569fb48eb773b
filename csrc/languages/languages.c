#include "languages/languages.h"

#include "languages/cpython/reader.h"

static const struct {
    /* If the process runs the language: fills in the guests, and what the report says of it. */
    bool (*read)(Analysis *analysis, bool with_variables, Error *error);
    /* Adds its warnings, and clears `complete` if the crashed thread lacks frames. */
    void (*judge)(Analysis *analysis);
    void (*release)(Analysis *analysis);
} LANGUAGES[] = {
    {cpython_read, cpython_judge, cpython_release},
};

bool languages_read(Analysis *analysis, bool with_variables, Error *error)
{
    while (analysis->guests.count < analysis->stacks.count) {
        if (!VEC_PUSH(&analysis->guests, (Frames){0}))
            return fail_memory(error);
    }
    for (size_t i = 0; i < COUNT_OF(LANGUAGES); i++) {
        if (!LANGUAGES[i].read(analysis, with_variables, error))
            return false;
    }
    return true;
}

void languages_judge(Analysis *analysis)
{
    for (size_t i = 0; i < COUNT_OF(LANGUAGES); i++)
        LANGUAGES[i].judge(analysis);
}

void languages_release(Analysis *analysis)
{
    for (size_t i = 0; i < COUNT_OF(LANGUAGES); i++)
        LANGUAGES[i].release(analysis);
    VEC_EACH (guests, &analysis->guests)
        VEC_FREE(guests);
    VEC_FREE(&analysis->guests);
}
