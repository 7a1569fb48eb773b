#include "binding/session.h"

#include "find/failures.h"
#include "settings/environment.h"

static const char CAPSULE[] = "gdbext.session";

static void end(OpenSession *open)
{
    noise_free(&open->noise);
    session_end(&open->session);
}

static void destroy(PyObject *capsule)
{
    AUTO_FREE OpenSession *open = PyCapsule_GetPointer(capsule, CAPSULE);
    end(open);
}

int session_argument(PyObject *capsule, void *session)
{
    OpenSession *open = *(OpenSession **)session = PyCapsule_GetPointer(capsule, CAPSULE);
    if (open && !open->session.options.system_debug)
        PyErr_SetString(PyExc_ValueError, "the session is closed");
    return open && open->session.options.system_debug;
}

bool copy_noise(PyObject *object, Arena *arena, Noise *noise)
{
    PyObject *given[6];
    Strings *lists[] = {&noise->machinery.functions, &noise->machinery.files,
                        &noise->machinery.modules,   &noise->shared.functions,
                        &noise->shared.files,        &noise->shared.modules};
    bool ok = PyArg_Parse(object, "((OOO)(OOO))", &given[0], &given[1], &given[2], &given[3],
                          &given[4], &given[5]);
    for (size_t i = 0; ok && i < COUNT_OF(lists); i++)
        ok = copy_strings(given[i], arena, lists[i]);
    return ok;
}

static bool copy_servers(PyObject *list, Arena *arena, DownloadOptions *options)
{
    for (Py_ssize_t i = 0; i < PyList_Size(list); i++) {
        PyObject *url, *token;
        Server server;
        if (!PyArg_Parse(PyList_GetItem(list, i), "(UO)", &url, &token) ||
            !copy_string(url, arena, &server.url) || !copy_string(token, arena, &server.token))
            return false;
        if (!VEC_PUSH(&options->servers, server))
            return PyErr_NoMemory();
    }
    return true;
}

static PyObject *open_session(PyObject *module, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = {
        "symbols", "sysroot", "offline",  "system_debug", "use_recorded_paths", "fetcher",
        "servers", "noise",   "progress", "withheld",     "local_sources",      NULL};
    PyObject *symbols, *sysroot, *system_debug, *fetcher, *servers, *noise, *callback, *withheld;
    int offline, use_recorded_paths, local_sources;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OOpOpUO!OOOp", names, &symbols, &sysroot,
                                     &offline, &system_debug, &use_recorded_paths, &fetcher,
                                     &PyList_Type, &servers, &noise, &callback, &withheld,
                                     &local_sources))
        return NULL;
    OpenSession *open = allocated(calloc(1, sizeof *open));
    AUTO_DECREF PyObject *capsule = open ? PyCapsule_New(open, CAPSULE, destroy) : NULL;
    if (!capsule) {
        free(open);
        return PyErr_NoMemory();
    }
    Arena *arena = &open->session.arena;
    SymbolOptions *options = &open->session.options;
    SymbolPlaces places = {.offline = offline || PyList_Size(servers)};
    Error error = {0};
    bool configured = copy_strings(symbols, arena, &places.symbols) &&
                      copy_string(sysroot, arena, &places.sysroot) &&
                      session_configure(&open->session, &places, &error);
    VEC_FREE(&places.symbols);
    options->use_recorded_paths = use_recorded_paths;
    options->only_stored_sources = !local_sources;
    if (!configured ||
        (system_debug != Py_None && !copy_string(system_debug, arena, &options->system_debug)) ||
        !copy_string(fetcher, arena, &options->downloads.fetcher) ||
        (!offline && !copy_servers(servers, arena, &options->downloads)) ||
        !copy_strings(withheld, arena, &options->withheld) ||
        !copy_noise(noise, arena, &open->noise))
        return raise_error(&error);
    session_start(&open->session);
    Progress progress = progress_for(callback);
    PyThreadState *state = PyEval_SaveThread();
    bool opened = session_open_archives(&open->session, &progress, &error);
    PyEval_RestoreThread(state);
    return opened ? TAKE(capsule) : raise_error(&error);
}

static PyObject *close_session(PyObject *module, PyObject *capsule)
{
    OpenSession *open = PyCapsule_GetPointer(capsule, CAPSULE);
    if (!open)
        return NULL;
    end(open);
    Py_RETURN_NONE;
}

static DownloadResult fetch_file(Session *session, const BuildId *id, bool wants_code,
                                 Progress *progress)
{
    char hex[BUILD_ID_HEX_SIZE];
    session->options.downloads.wants_whole_files = true;
    Binary *binary =
        session_binary(session, &(Module){.name = build_id_hex(id, hex), .build_id = *id}, NULL);
    if (!binary)
        return (DownloadResult){0};
    binary_settle(binary, wants_code ? ARTIFACT_EXECUTABLE : ARTIFACT_DEBUGINFO, progress);
    const ElfFile *file = wants_code ? binary->code : binary->debug;
    Failure failure = binary_failure(binary, wants_code);
    if (file && (wants_code || file->has_dwarf || !failure.may_pass))
        return (DownloadResult){file->path};
    return (DownloadResult){.failure = failure.cause ? arena_printf(&binary->arena, "%s (%s)",
                                                                    failure.place, failure.cause)
                                                     : failure.place};
}

static PyObject *fetch(PyObject *module, PyObject *arguments)
{
    OpenSession *open;
    const char *hex, *what;
    PyObject *callback;
    BuildId id;
    if (!PyArg_ParseTuple(arguments, "O&ssO", session_argument, &open, &hex, &what, &callback))
        return NULL;
    if (!build_id_parse(hex, &id))
        return PyErr_Format(PyExc_ValueError, "a build ID is an even number of hex digits, not %R",
                            PyTuple_GetItem(arguments, 1));
    Progress progress = progress_for(callback);
    PyThreadState *state = PyEval_SaveThread();
    DownloadResult result =
        fetch_file(&open->session, &id, same_text(what, "executable"), &progress);
    PyEval_RestoreThread(state);
    if (PyErr_Occurred())
        return NULL;
    return Py_BuildValue("NN", path_object(result.path), text_object(result.failure));
}

PyMethodDef session_functions[] = {
    {"open_session", (PyCFunction)(void (*)(void))open_session, METH_VARARGS | METH_KEYWORDS, NULL},
    {"close_session", close_session, METH_O, NULL},
    {"fetch", fetch, METH_VARARGS, NULL},
    {0},
};
