/* A C++ program that runs Python, which calls back into it. The argument is a Python expression. */
#include <Python.h>

#include <string>

namespace game
{

PyObject *spawn(PyObject *, PyObject *)
{
    int *volatile nowhere = nullptr;
    return PyLong_FromLong(*nowhere);
}

PyMethodDef functions[] = {{"spawn", spawn, METH_NOARGS, nullptr}, {}};

__attribute__((noinline)) int run_script(const std::string &action)
{
    PyModule_AddFunctions(PyImport_AddModule("__main__"), functions);
    std::string script = "import os\ndef on_tick():\n    " + action + "\non_tick()\n";
    return PyRun_SimpleString(script.c_str());
}

} // namespace game

int main(int, char **arguments)
{
    Py_InitializeEx(0);
    return game::run_script(arguments[1]) ? 1 : 0;
}
