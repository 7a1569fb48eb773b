#include "binding/settings.h"

#include "io/paths.h"
#include "settings/config.h"
#include "settings/environment.h"

static PyObject *patterns_object(const Patterns *patterns)
{
    return Py_BuildValue("(NNN)", strings_object(&patterns->functions, path_object),
                         strings_object(&patterns->files, path_object),
                         strings_object(&patterns->modules, path_object));
}

PyObject *noise_object(const Noise *noise)
{
    return Py_BuildValue("(NN)", patterns_object(&noise->machinery),
                         patterns_object(&noise->shared));
}

static PyObject *loaded_noise(PyObject *module, PyObject *given)
{
    CLEANUP(arena_free) Arena arena = {0};
    CLEANUP(noise_free) Noise noise = {0};
    const char *path;
    Error error = {0};
    if (!copy_string(given, &arena, &path) || !load_noise(path, &noise, &arena, &error))
        return raise_error(&error);
    return noise_object(&noise);
}

static PyObject *caches(PyObject *module, PyObject *unused)
{
    CLEANUP(arena_free) Arena arena = {0};
    const char *own, *downloads;
    Error error = {0};
    return find_caches(&arena, &own, &downloads, &error)
               ? Py_BuildValue("(NN)", path_object(own), path_object(downloads))
               : raise_error(&error);
}

static PyObject *servers(PyObject *module, PyObject *unused)
{
    CLEANUP(arena_free) Arena arena = {0};
    DownloadOptions options = {0};
    Error error = {0};
    AUTO_DECREF PyObject *list =
        find_servers(&arena, &options, &error) ? PyList_New(0) : raise_error(&error);
    VEC_EACH (server, &options.servers) {
        if (list && !append_new(list, Py_BuildValue("(NN)", path_object(server->url),
                                                    path_object(server->token))))
            Py_CLEAR(list);
    }
    VEC_FREE(&options.servers);
    return TAKE(list);
}

static PyObject *token_for(PyObject *module, PyObject *given)
{
    CLEANUP(arena_free) Arena arena = {0};
    const char *url, *token;
    Error error = {0};
    return copy_string(given, &arena, &url) && find_token(url ?: "", &arena, &token, &error)
               ? path_object(token)
               : raise_error(&error);
}

static PyObject *next_step_object(PyObject *module, PyObject *arguments)
{
    int code;
    const char *step_for_path;
    return PyArg_ParseTuple(arguments, "iz", &code, &step_for_path)
               ? text_object(next_step(code, step_for_path))
               : NULL;
}

PyMethodDef settings_functions[] = {
    {"load_noise", loaded_noise, METH_O, NULL},
    {"caches", caches, METH_NOARGS, NULL},
    {"servers", servers, METH_NOARGS, NULL},
    {"token_for", token_for, METH_O, NULL},
    {"next_step", next_step_object, METH_VARARGS, NULL},
    {0},
};
