#include "languages/languages.h"

#include "languages/cpython/reader.h"
#include "languages/go/reader.h"
#include "languages/jit/reader.h"
#include "languages/jvm/reader.h"

/* Each of these may be NULL. They are called in this order, except for the last. */
typedef struct {
    /* Before the threads are unwound. It must cost a process without the language next to nothing.
     */
    bool (*detect)(Analysis *analysis, Unwinder *unwinder, Error *error);
    /* For each physical frame: the language of the code at `address`, or LANGUAGE_NATIVE if it is
     * not this one's. `*location` is what the modules' files say, and may be replaced. */
    Language (*name)(Analysis *analysis, uint64_t address, const Location **location);
    /* Once the threads have their native frames: fills in their guests, adds the tasks (tasks.h),
     * and whatever else the report says of the language. */
    bool (*read)(Analysis *analysis, bool with_variables, Error *error);
    /* Amends the cause that the signal and the native frames gave. */
    void (*explain)(Analysis *analysis);
    /* Adds its warnings, and clears `complete` if the crashed thread lacks frames. */
    void (*judge)(Analysis *analysis);
    /* Also if none of the others was called. */
    void (*release)(Analysis *analysis);
    /* Before `name`, where an address does not tell the function, as in an interpreter: NULL, or
     * for each physical frame a location or NULL. The caller frees the array. */
    const Location **(*name_frames)(Analysis *analysis, const Stack *stack);
} LanguageReader;

static const LanguageReader LANGUAGES[] = {
    {go_detect, go_name, go_read, go_explain, go_judge, go_release},
    {.read = cpython_read,
     .explain = cpython_explain,
     .judge = cpython_judge,
     .release = cpython_release},
    {.detect = jvm_detect, .name_frames = jvm_name_frames, .release = jvm_release},
    {.name = jit_name, .explain = jit_explain, .judge = jit_judge, .release = jit_release},
};

#define EACH_WITH(language, callback)                                                              \
    for (const LanguageReader *language = LANGUAGES; (language) < LANGUAGES + COUNT_OF(LANGUAGES); \
         (language)++)                                                                             \
        if ((language)->callback)

bool languages_detect(Analysis *analysis, Unwinder *unwinder, Error *error)
{
    EACH_WITH (language, detect) {
        if (!language->detect(analysis, unwinder, error))
            return false;
    }
    return true;
}

const Location **languages_name_frames(Analysis *analysis, const Stack *stack)
{
    const Location **named = NULL;
    EACH_WITH (language, name_frames)
        named = named ?: language->name_frames(analysis, stack);
    return named;
}

Language languages_name(Analysis *analysis, uint64_t address, const Location **location)
{
    Language found = LANGUAGE_NATIVE;
    EACH_WITH (language, name)
        found = found ?: language->name(analysis, address, location);
    return found;
}

bool languages_read(Analysis *analysis, bool with_variables, Error *error)
{
    while (analysis->guests.count < analysis->stacks.count) {
        if (!VEC_PUSH(&analysis->guests, (Frames){0}))
            return fail_memory(error);
    }
    EACH_WITH (language, read) {
        if (!language->read(analysis, with_variables, error))
            return false;
    }
    return true;
}

void languages_explain(Analysis *analysis)
{
    EACH_WITH (language, explain)
        language->explain(analysis);
}

void languages_judge(Analysis *analysis)
{
    EACH_WITH (language, judge)
        language->judge(analysis);
}

void languages_release(Analysis *analysis)
{
    EACH_WITH (language, release)
        language->release(analysis);
    VEC_EACH (guests, &analysis->guests)
        VEC_FREE(guests);
    VEC_FREE(&analysis->guests);
}
