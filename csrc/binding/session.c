#include "binding/session.h"

#include "find/failures.h"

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
        "folders", "sysroot",        "system_debug", "address_cache", "use_recorded_paths",
        "fetcher", "download_cache", "servers",      "noise",         NULL};
    PyObject *folders, *sysroot, *system_debug, *address_cache, *fetcher, *download_cache, *servers,
        *noise;
    int use_recorded_paths;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OOUOpUUO!O", names, &folders, &sysroot,
                                     &system_debug, &address_cache, &use_recorded_paths, &fetcher,
                                     &download_cache, &PyList_Type, &servers, &noise))
        return NULL;
    OpenSession *open = allocated(calloc(1, sizeof *open));
    AUTO_DECREF PyObject *capsule = open ? PyCapsule_New(open, CAPSULE, destroy) : NULL;
    if (!capsule) {
        free(open);
        return PyErr_NoMemory();
    }
    Arena *arena = &open->session.arena;
    SymbolOptions *options = &open->session.options;
    options->use_recorded_paths = use_recorded_paths;
    if (!copy_strings(folders, arena, &options->folders) ||
        !copy_string(sysroot, arena, &options->sysroot) ||
        !copy_string(system_debug, arena, &options->system_debug) ||
        !copy_string(address_cache, arena, &options->address_cache) ||
        !copy_string(fetcher, arena, &options->downloads.fetcher) ||
        !copy_string(download_cache, arena, &options->downloads.cache) ||
        !copy_servers(servers, arena, &options->downloads) ||
        !copy_noise(noise, arena, &open->noise))
        return NULL;
    session_start(&open->session);
    return TAKE(capsule);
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

static DownloadResult fetch_source(Session *session, const BuildId *id, const char *source,
                                   Progress *progress)
{
    session_use(session);
    Download *download = download_start(session->downloads, id, ARTIFACT_SOURCE, source, NULL);
    return *download_wait(session->downloads, download, base_name(source), progress);
}

static PyObject *fetch(PyObject *module, PyObject *arguments)
{
    OpenSession *open;
    const char *hex, *what, *source = NULL;
    PyObject *source_object, *callback;
    CLEANUP(arena_free) Arena arena = {0};
    BuildId id;
    if (!PyArg_ParseTuple(arguments, "O&ssOO", session_argument, &open, &hex, &what, &source_object,
                          &callback) ||
        !copy_string(source_object, &arena, &source))
        return NULL;
    if (!build_id_parse(hex, &id))
        return PyErr_Format(PyExc_ValueError, "a build ID is an even number of hex digits, not %R",
                            PyTuple_GetItem(arguments, 1));
    Progress progress = progress_for(callback);
    PyThreadState *state = PyEval_SaveThread();
    DownloadResult result =
        source ? fetch_source(&open->session, &id, source, &progress)
               : fetch_file(&open->session, &id, same_text(what, "executable"), &progress);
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
