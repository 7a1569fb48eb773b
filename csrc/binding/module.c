/* gdbext._native. gdbext/_native.pyi documents its functions. */
#include "binding/binding.h"

PyMODINIT_FUNC PyInit__native(void);

__attribute__((visibility("default"))) PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "gdbext._native"};
    PyMethodDef *tables[] = {
        elf_functions,     fingerprint_functions, inventory_functions, report_functions,
        session_functions, slim_functions,        symbolize_functions, trace_functions,
    };
    AUTO_DECREF PyObject *module = PyModule_Create(&definition);
    for (size_t i = 0; module && i < COUNT_OF(tables); i++) {
        if (PyModule_AddFunctions(module, tables[i]) != 0)
            return NULL;
    }
    return TAKE(module);
}
