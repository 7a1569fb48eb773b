/* An extension module with several bugs. */
#include <Python.h>
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static int *volatile nowhere;

static PyObject *price(PyObject *module, PyObject *unused)
{
    return PyLong_FromLong(*nowhere);
}

static PyObject *visit(PyObject *module, PyObject *callback)
{
    PyObject *result = PyObject_CallObject(callback, NULL);
    Py_XDECREF(result);
    return result ? Py_BuildValue("") : NULL;
}

static PyObject *refuse(PyObject *module, PyObject *unused)
{
    PyErr_SetString(PyExc_ValueError, "no such sku");
    *nowhere = 1;
    return NULL;
}

static PyObject *misuse(PyObject *module, PyObject *unused)
{
    PyObject *text = PyObject_Repr((PyObject *)8);
    Py_XDECREF(text);
    return NULL;
}

static void *audit(void *locked)
{
    if (locked) {
        pthread_mutex_lock(&ledger);
        *(volatile int *)locked = 1;
    }
    PyGILState_Ensure();
    return NULL;
}

static PyObject *lock_ledger(PyObject *module, PyObject *unused)
{
    pthread_t auditor;
    volatile int locked = 0;
    pthread_create(&auditor, NULL, audit, (void *)&locked);
    while (!locked)
        usleep(1000);
    pthread_mutex_lock(&ledger);
    return NULL;
}

static PyObject *join_auditor(PyObject *module, PyObject *unused)
{
    pthread_t auditor;
    pthread_create(&auditor, NULL, audit, NULL);
    pthread_join(auditor, NULL);
    return NULL;
}

static PyMethodDef functions[] = {
    {"price", price, METH_NOARGS},
    {"visit", visit, METH_O},
    {"refuse", refuse, METH_NOARGS},
    {"misuse", misuse, METH_NOARGS},
    {"lock_ledger", lock_ledger, METH_NOARGS},
    {"join_auditor", join_auditor, METH_NOARGS},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "shop", NULL, -1, functions};

PyMODINIT_FUNC PyInit_shop(void)
{
    return PyModule_Create(&definition);
}
