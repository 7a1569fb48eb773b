#include "binding/binding.h"

#include <fcntl.h>

#include "io/elf_headers.h"
#include "io/files.h"

static PyObject *build_id(PyObject *module, PyObject *path)
{
    AUTO_DECREF PyObject *encoded = NULL;
    if (!PyUnicode_FSConverter(path, (void *)&encoded))
        return NULL;
    struct stat status;
    AUTO_CLOSE int fd = open_regular(AT_FDCWD, PyBytes_AsString(encoded), &status);
    if (fd < 0)
        return PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, path);
    BuildId id;
    char hex[BUILD_ID_HEX_SIZE];
    return text_object(build_id_read(fd, &id) && id.size ? build_id_hex(&id, hex) : NULL);
}

PyMethodDef elf_functions[] = {
    {"build_id", build_id, METH_O, NULL},
    {0},
};
