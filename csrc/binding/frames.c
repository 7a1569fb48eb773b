/* Questions about the frames of a report that Python holds. */
#include "binding/model_loader.h"
#include "binding/model_objects.h"
#include "binding/session.h"

#include "model/stacks.h"
#include "report/source.h"

static PyObject *merged_frames(PyObject *module, PyObject *thread)
{
    CLEANUP(report_free) Report report = {0};
    if (!load_thread(thread, &report))
        return NULL;
    ModuleIndex python = add_unlisted_module(&report, (ModuleReport){PYTHON_MODULE});
    VEC_EACH (frame, &report.threads.items->frames) {
        if (frame->language == LANGUAGE_PYTHON) {
            frame->module = python;
            frame->offset = frame->line;
        }
    }
    return model_object(&report, &AllFrames_type, &report.threads.items->frames);
}

static PyObject *guilty_index(PyObject *module, PyObject *thread)
{
    CLEANUP(report_free) Report report = {0};
    if (!load_thread(thread, &report))
        return NULL;
    const Frames *frames = &report.threads.items->frames;
    const Frame *guilty = guilty_frame(frames);
    long index = 0;
    for (const Frame *frame = frames->items; guilty && frame < guilty; frame++)
        index += !is_guest(frame);
    return PyLong_FromLong(index);
}

static PyObject *find_sources(PyObject *module, PyObject *arguments)
{
    OpenSession *open;
    PyObject *object, *callback;
    Py_ssize_t most;
    CLEANUP(report_free) Report report = {0};
    if (!PyArg_ParseTuple(arguments, "O&OnO", session_argument, &open, &object, &most, &callback) ||
        !load_report(object, &report))
        return NULL;
    Progress progress = progress_for(callback);
    CLEANUP(map_free) Map seen = {0};
    AUTO_DECREF PyObject *found = PyList_New(0);
    report.warnings.count = 0;
    VEC_EACH (thread, &report.threads) {
        VEC_EACH (frame, &thread->frames) {
            uint64_t key = hash_string(0, frame->file);
            if (!frame->module || !frame->file || frame->role == ROLE_MACHINERY ||
                seen.count >= (size_t)most || map_get(&seen, key) || !map_put(&seen, key, frame))
                continue;
            PyThreadState *state = PyEval_SaveThread();
            const char *path = find_source(&report, frame, &open->session, &progress);
            PyEval_RestoreThread(state);
            if (PyErr_Occurred() || !append_new(found, Py_BuildValue("NN", path_object(frame->file),
                                                                     path_object(path))))
                return NULL;
        }
    }
    return found ? Py_BuildValue("ON", found,
                                 model_object(&report, &Sentences_type, &report.warnings))
                 : NULL;
}

static PyObject *depends_on_reader_object(PyObject *module, PyObject *file)
{
    AUTO_DECREF PyObject *bytes = utf8_of(file);
    return bytes ? PyBool_FromLong(depends_on_reader(PyBytes_AsString(bytes))) : NULL;
}

PyMethodDef frames_functions[] = {
    {"merged_frames", merged_frames, METH_O, NULL},
    {"guilty_index", guilty_index, METH_O, NULL},
    {"find_sources", find_sources, METH_VARARGS, NULL},
    {"depends_on_reader", depends_on_reader_object, METH_O, NULL},
    {0},
};
