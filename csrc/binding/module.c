/* gdbext._native. gdbext/_native.pyi documents its functions. */
#include "binding/binding.h"

#include <dlfcn.h>

#include "archive/library.h"
#include "base/text.h"

extern PyMethodDef archive_functions[];
extern PyMethodDef command_functions[];
extern PyMethodDef elf_functions[];
extern PyMethodDef fingerprint_functions[];
extern PyMethodDef frames_functions[];
extern PyMethodDef inventory_functions[];
extern PyMethodDef json_functions[];
extern PyMethodDef pieces_functions[];
extern PyMethodDef render_functions[];
extern PyMethodDef report_functions[];
extern PyMethodDef session_functions[];
extern PyMethodDef settings_functions[];
extern PyMethodDef slim_functions[];
extern PyMethodDef trace_functions[];

PyMODINIT_FUNC PyInit__native(void);

/* What a function made of a failure, be it a result or a complaint about the file, is replaced. */
static PyObject *call_as_attempt(PyObject *function, PyObject *arguments, PyObject *keywords)
{
    Attempt attempt;
    attempt_begin(&attempt);
    AUTO_DECREF PyObject *result = PyObject_Call(function, arguments, keywords);
    Error error;
    if (attempt_end(&attempt, &error))
        return TAKE(result);
    if (error.code != ERROR_CANCELLED && PyErr_Occurred() &&
        PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_Clear();
    return raise_error(&error);
}

static bool add_function(PyObject *module, PyMethodDef *definition)
{
    static PyMethodDef wrapper = {"engine", (PyCFunction)(void (*)(void))call_as_attempt,
                                  METH_VARARGS | METH_KEYWORDS, NULL};
    AUTO_DECREF PyObject *function = PyCFunction_NewEx(definition, module, NULL);
    AUTO_DECREF PyObject *wrapped = function ? PyCFunction_NewEx(&wrapper, function, NULL) : NULL;
    return wrapped && PyObject_SetAttrString(module, definition->ml_name, wrapped) == 0;
}

/* It lies in the package, like this module; see setup.py. */
static void locate_libarchive(void)
{
    static char path[PATH_MAX];
    Dl_info self;
    if (!dladdr(path, &self))
        return;
    snprintf(path, sizeof path, "%.*slib/libgdbext-archive.so", folder_length(self.dli_fname),
             self.dli_fname);
    libarchive_set_path(path);
}

__attribute__((visibility("default"))) PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "gdbext._native"};
    PyMethodDef *tables[] = {
        archive_functions,  command_functions,   elf_functions,     fingerprint_functions,
        frames_functions,   inventory_functions, json_functions,    pieces_functions,
        render_functions,   report_functions,    session_functions, slim_functions,
        settings_functions, trace_functions,
    };
    locate_libarchive();
    AUTO_DECREF PyObject *module = PyModule_Create(&definition);
    for (size_t i = 0; module && i < COUNT_OF(tables); i++) {
        for (PyMethodDef *function = tables[i]; function->ml_name; function++) {
            if (!add_function(module, function))
                return NULL;
        }
    }
    return TAKE(module);
}
