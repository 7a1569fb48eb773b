/* Builds the objects of gdbext.model. */
#include "binding/session.h"

#include "cause/cause.h"
#include "dump/start_up.h"
#include "find/match.h"

static PyObject *flag(bool value)
{
    return value ? Py_True : Py_False;
}

static PyObject *number_or_none(long value)
{
    return value ? PyLong_FromLong(value) : Py_BuildValue("");
}

static PyObject *address_or_none(bool known, uint64_t address)
{
    return known ? address_object(address) : Py_BuildValue("");
}

static void release_objects(Map *objects)
{
    MAP_EACH (slot, objects)
        Py_DECREF((PyObject *)slot->value);
    map_free(objects);
}

static uint64_t key_of_frame(const Frame *frame)
{
    uint64_t words[] = {frame->pc,
                        (uintptr_t)frame->source.function,
                        (uintptr_t)frame->source.file,
                        (uintptr_t)frame->other_names,
                        (uintptr_t)frame->within,
                        (uint64_t)frame->source.line << 32 | frame->repeat,
                        (uint64_t)frame->cycle << 32 | frame->trust << 8 | frame->role << 4 |
                            frame->inlined << 2 | frame->is_trampoline << 1 | frame->after_gap};
    return hash_bytes(0, words, sizeof words);
}

/* Thousands of threads share a few distinct frames, so each is built once. Returns a borrowed one.
 */
static PyObject *frame_object(const Frame *frame, Map *built)
{
    uint64_t key = key_of_frame(frame);
    PyObject *object = map_get(built, key);
    if (object)
        return object;
    const SourceFrame *source = &frame->source;
    Strings other_names = {frame->other_names};
    while (other_names.items && other_names.items[other_names.count])
        other_names.count++;
    object = model_object("Frame", "(NNNNNNOsIsIOOONN)", address_object(frame->pc),
                          path_object(frame->module), address_or_none(frame->module, frame->offset),
                          text_object(source->function), path_object(source->file),
                          number_or_none(source->line), flag(frame->inlined),
                          trust_name(frame->trust), frame->repeat, role_name(frame->role),
                          frame->cycle, flag(frame->is_trampoline), flag(frame->after_gap), Py_None,
                          strings_object(&other_names, text_object), text_object(frame->within));
    if (!object || map_put(built, key, object))
        return object;
    Py_DECREF(object);
    return PyErr_NoMemory();
}

static PyObject *thread_object(const ThreadReport *thread, bool crashed, const Trace *calls,
                               Map *built)
{
    AUTO_DECREF PyObject *frames = PyTuple_New((Py_ssize_t)thread->frames.count);
    for (size_t i = 0; frames && i < thread->frames.count; i++) {
        PyObject *frame = frame_object(&thread->frames.items[i], built);
        if (!frame)
            return NULL;
        Py_INCREF(frame);
        PyTuple_SetItem(frames, (Py_ssize_t)i, frame);
    }
    if (!frames)
        return NULL;
    PyObject *wait =
        thread->mutex_owner
            ? model_object("Wait", "(Ni)", address_or_none(thread->mutex, thread->mutex),
                           thread->mutex_owner)
            : Py_BuildValue("");
    return model_object("Thread", "(iOsONN)", thread->thread->tid, flag(crashed),
                        stop_name(thread->stack->stop), frames, wait,
                        calls ? last_calls_object(calls) : PyTuple_New(0));
}

static PyObject *threads_object(const Report *report)
{
    CLEANUP(release_objects) Map built = {0};
    AUTO_DECREF PyObject *list = PyList_New(0);
    VEC_EACH (thread, &report->threads) {
        bool crashed = thread == report->threads.items && report->cause.signal.number;
        const Trace *calls = thread == report->threads.items ? &report->last_calls : NULL;
        if (!append_new(list, thread_object(thread, crashed, calls, &built)))
            return NULL;
    }
    return list ? PyList_AsTuple(list) : NULL;
}

static PyObject *file_object(const ElfFile *file)
{
    return path_object(file ? file->path : NULL);
}

/* Which companions a report has opened depends on the cache, so they are listed only on request. */
static PyObject *files_object(const Module *module, const Binary *binary, bool with_companions)
{
    if (!with_companions)
        return model_object("Files", "(NN)", file_object(binary->code), file_object(binary->debug));
    AUTO_DECREF PyObject *split = PyList_New(0);
    const char **pairs = binary->split_files.items;
    for (size_t i = 0; i + 1 < binary->split_files.count; i += 2) {
        if (!append_new(split, model_object("SplitUnit", "(NN)", path_object(pairs[i]),
                                            path_object(pairs[i + 1]))))
            return NULL;
    }
    return model_object("Files", "(NNNNO)", file_object(binary->code), file_object(binary->debug),
                        file_object(binary->shared), split ? PyList_AsTuple(split) : NULL,
                        flag(binary->code && has_other_headers(binary->code, module)));
}

static PyObject *module_object(const Module *module, Binary *binary, bool with_companions)
{
    static const char *const matches[] = {NULL, "build-id", "first-page", "layout", "name"};
    static const Strings nothing;
    char hex[BUILD_ID_HEX_SIZE];
    const ElfFile *names = binary_names_file(binary);
    bool satisfied = binary_has_all_files(binary);
    PyObject *files = files_object(module, binary, with_companions);
    if (!files)
        return NULL;
    return model_object(
        "Module", "(NNzNNsNzNNNN)", path_object(module->name), path_object(module->path),
        module->build_id.size ? build_id_hex(&module->build_id, hex) : NULL,
        address_object(module->start), address_object(module->end), binary_symbols(binary),
        path_object(names ? names->origin : NULL), matches[binary->match], files,
        strings_object(satisfied ? &nothing : &binary->tried, path_object),
        path_object(module->loader_path), text_object(module->package));
}

PyObject *modules_object(const Process *process, bool with_companions)
{
    AUTO_DECREF PyObject *list = PyList_New(0);
    VEC_EACH (module, &process->dump->modules) {
        if (!append_new(list,
                        module_object(module, process_binary(process, module), with_companions)))
            return NULL;
    }
    return list ? PyList_AsTuple(list) : NULL;
}

static PyObject *process_object(Dump *dump, bool with_environment)
{
    PyObject *executable = path_object(dump->executable ? dump->executable->path : NULL);
    if (!with_environment)
        return model_object("Process", "(NNs)", number_or_none(dump->pid), executable,
                            dump->arch->name);
    AUTO_VEC Strings arguments = {0}, environment = {0};
    read_start_up(dump, &arguments, &environment);
    return model_object("Process", "(NNsNN)", number_or_none(dump->pid), executable,
                        dump->arch->name, strings_object(&arguments, text_object),
                        strings_object(&environment, text_object));
}

static PyObject *crash_object(const Report *report)
{
    const Cause *cause = &report->cause;
    const Signal *signal = &cause->signal;
    char name[16];
    AUTO_DECREF PyObject *cycle = PyList_New(0);
    VEC_EACH (index, &report->deadlock) {
        if (!append_new(cycle, PyLong_FromLong(report->threads.items[*index].thread->tid)))
            return NULL;
    }
    return model_object(
        "Crash", "(zsNNNNN)", signal->number ? signal_name(signal->number, name) : NULL,
        kind_name(cause->kind), address_or_none(cause->has_address, signal->address),
        text_object(cause->message),
        number_or_none(signal->number ? report->threads.items[0].thread->tid : 0),
        number_or_none(signal->has_details && signal->code <= 0 ? signal->sender : 0),
        cycle ? PyList_AsTuple(cycle) : NULL);
}

PyObject *fingerprint_object(const Fingerprint *fingerprint)
{
    return model_object("Fingerprint", "(sNsOOiN)", fingerprint->id,
                        text_object(fingerprint->title), fingerprint->exact,
                        flag(fingerprint->weak), flag(fingerprint->generic), FINGERPRINT_VERSION,
                        strings_object(&fingerprint->inputs, text_object));
}

PyObject *report_object(Report *report, bool with_environment, bool with_companions)
{
    enum { SCHEMA = 1 };
    AUTO_DECREF PyObject *process = process_object(report->process.dump, with_environment);
    AUTO_DECREF PyObject *crash = process ? crash_object(report) : NULL;
    AUTO_DECREF PyObject *fingerprint = crash ? fingerprint_object(&report->fingerprint) : NULL;
    AUTO_DECREF PyObject *threads = fingerprint ? threads_object(report) : NULL;
    AUTO_DECREF PyObject *modules =
        threads ? modules_object(&report->process, with_companions) : NULL;
    return modules ? model_object("Report", "(iOOOONOO)", SCHEMA, process, crash, fingerprint,
                                  flag(report->complete),
                                  strings_object(&report->warnings, text_object), threads, modules)
                   : NULL;
}
