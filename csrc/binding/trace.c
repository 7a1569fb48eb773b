#include "binding/live.h"
#include "binding/report.h"

#include "dump/open.h"
#include "trace/file.h"
#include "trace/names.h"
#include "trace/open.h"
#include "trace/summary.h"

/* A deepest path is cut to its innermost steps. */
enum { PATH_STEPS = 256 };

typedef unsigned long long Wide; /* for Py_BuildValue's K */

typedef struct {
    Trace trace;
    Summary summary;
    const Tree *tree;
} Calls;

static void free_calls(Calls *calls)
{
    trace_free(&calls->trace);
    summary_free(&calls->summary);
}

static PyObject *number_unless(uint64_t number, uint64_t none)
{
    return number == none ? Py_BuildValue("") : PyLong_FromUnsignedLongLong(number);
}

static PyObject *module_name(const Trace *trace, const TracedPlace *place)
{
    bool known = place->module != NO_INDEX;
    return path_object(known ? trace->modules.items[place->module].name : NULL);
}

/* Each of these gives the fields of a class in gdbext/trace/model.py, or None to leave it out. */
typedef PyObject *Row(const Calls *calls, size_t index);

static PyObject *warning_row(const Calls *calls, size_t index)
{
    return text_object(calls->trace.warnings.items[index]);
}

static PyObject *function_row(const Calls *calls, size_t index)
{
    const TracedPlace *place = &calls->trace.functions.items[index];
    const FunctionTotals *totals = &calls->summary.functions[index];
    return Py_BuildValue("NNKNNNKKKINII", text_object(place->function),
                         module_name(&calls->trace, place), (Wide)place->offset,
                         path_object(place->file), number_unless(place->line, 0),
                         PyBool_FromLong(totals->shown), (Wide)totals->calls, (Wide)totals->total,
                         (Wide)totals->self, totals->max_level,
                         number_unless(place->frame_bytes, 0), totals->cycle, totals->cycle_depth);
}

static PyObject *site_row(const Calls *calls, size_t index)
{
    const TracedPlace *place = &calls->trace.sites.items[index];
    return Py_BuildValue("NNKNNN", text_object(place->function), module_name(&calls->trace, place),
                         (Wide)place->offset, path_object(place->file),
                         number_unless(place->line, 0), PyBool_FromLong(place->inlined));
}

static PyObject *node_row(const Calls *calls, size_t index)
{
    const TreeNode *node = &calls->tree->items[index];
    return Py_BuildValue("IIKKKN", node->function, node->depth, (Wide)node->calls,
                         (Wide)node->total, (Wide)node->self, PyBool_FromLong(node->recursive));
}

static PyObject *edge_row(const Calls *calls, size_t index)
{
    const CallEdge *edge = &calls->summary.edges.items[index];
    return Py_BuildValue("NIIK", number_unless(edge->caller, NO_INDEX), edge->callee, edge->site,
                         (Wide)edge->calls);
}

static PyObject *span_row(const Calls *calls, size_t index)
{
    const TracedSpan *span = &calls->trace.spans.items[index];
    const TracedCall *call = &calls->trace.calls.items[span->call];
    if (!calls->summary.standings[span->call].shown)
        return Py_BuildValue("");
    return Py_BuildValue("IIIKKINN", call->function, call->site, span->thread, (Wide)span->start,
                         (Wide)span->time, span->depth, PyBool_FromLong(span->open),
                         PyBool_FromLong(span->earlier));
}

static PyObject *deepest_path(const Trace *trace, uint32_t at, bool *whole)
{
    AUTO_DECREF PyObject *steps = PyList_New(0);
    *whole = at != NO_INDEX && !trace->calls.items[at].outside_tree;
    while (steps && at != NO_INDEX && PyList_Size(steps) < PATH_STEPS) {
        uint32_t function = trace->calls.items[at].function, repeat = 0;
        for (; at != NO_INDEX && trace->calls.items[at].function == function; repeat++)
            at = trace->calls.items[at].parent;
        if (!append_new(steps, Py_BuildValue("II", function, repeat)))
            return NULL;
    }
    *whole &= at == NO_INDEX;
    return steps && PyList_Reverse(steps) == 0 ? TAKE(steps) : NULL;
}

static PyObject *thread_row(const Calls *calls, size_t index)
{
    const TracedThread *thread = &calls->trace.threads.items[index];
    bool whole;
    PyObject *path = deepest_path(&calls->trace, thread->deepest_call, &whole);
    return Py_BuildValue("IIINNIKNNKNN", thread->pid, thread->tid, thread->threads,
                         text_object(thread->process_name), text_object(thread->name),
                         thread->max_depth, (Wide)thread->stack_bytes, path, PyBool_FromLong(whole),
                         (Wide)thread->calls, PyBool_FromLong(thread->crashed),
                         PyBool_FromLong(thread->ended));
}

static PyObject *rows(const Calls *calls, size_t count, Row *row)
{
    AUTO_DECREF PyObject *list = PyErr_Occurred() ? NULL : PyList_New(0);
    for (size_t i = 0; list && i < count; i++) {
        AUTO_DECREF PyObject *item = row(calls, i);
        if (!item || (item != Py_None && PyList_Append(list, item) != 0))
            return NULL;
    }
    return TAKE(list);
}

static PyObject *calls_object(const Calls *calls, bool with_spans)
{
    const Trace *trace = &calls->trace;
    return Py_BuildValue(
        "NNKKNNNNNNN", PyBool_FromLong(trace->timed), PyBool_FromLong(trace->complete),
        (Wide)trace->dropped_calls, (Wide)trace->shortest_span,
        rows(calls, trace->warnings.count, warning_row),
        rows(calls, trace->functions.count, function_row),
        rows(calls, trace->sites.count, site_row), rows(calls, calls->tree->count, node_row),
        rows(calls, calls->summary.edges.count, edge_row),
        rows(calls, with_spans || !trace->timed ? trace->spans.count : 0, span_row),
        rows(calls, trace->threads.count, thread_row));
}

static void free_filter(Filter *filter)
{
    VEC_FREE(&filter->functions);
    VEC_FREE(&filter->excluded);
    VEC_FREE(&filter->modules);
}

static bool copy_filter(PyObject *object, Arena *arena, Filter *filter)
{
    PyObject *functions, *excluded, *modules;
    return PyArg_Parse(object, "(OOOI)", &functions, &excluded, &modules, &filter->depth) &&
           copy_strings(functions, arena, &filter->functions) &&
           copy_strings(excluded, arena, &filter->excluded) &&
           copy_strings(modules, arena, &filter->modules);
}

static PyObject *read_calls(PyObject *module, PyObject *arguments)
{
    OpenSession *open;
    PyObject *source, *filter_object, *callback;
    int fold, timeline;
    const char *path = NULL;
    CLEANUP(close_dump_at) Dump *dump = NULL;
    CLEANUP(free_filter) Filter filter = {0};
    CLEANUP(free_calls) Calls calls = {0};
    Trace *trace = &calls.trace;
    if (!PyArg_ParseTuple(arguments, "O&OOppO", session_argument, &open, &source, &filter_object,
                          &fold, &timeline, &callback) ||
        !copy_filter(filter_object, &trace->arena, &filter) ||
        !(PyTuple_Check(source) ? (dump = open_live(source)) != NULL
                                : copy_string(source, &trace->arena, &path)))
        return NULL;
    Progress progress = progress_for(callback);
    Error error = {0};
    PyThreadState *state = PyEval_SaveThread();
    bool done = (dump || (dump = dump_open_bytes(path ? path : "", &progress, &error))) &&
                trace_read(dump, trace, &progress, &error) &&
                trace_name(trace, &open->session, trace->timed ? NULL : dump, &progress, &error) &&
                summarize(trace, &filter, &calls.summary, &error);
    PyEval_RestoreThread(state);
    if (!done || PyErr_Occurred())
        return raise_about(path ? path : "the process", &error);
    calls.tree = fold ? &calls.summary.folded_tree : &calls.summary.tree;
    return calls_object(&calls, timeline);
}

static PyObject *trace_header(PyObject *module, PyObject *unused)
{
    char bytes[TRACE_HEADER_BYTES] = {0};
    TraceHeader header = trace_new_header();
    memcpy(bytes, &header, sizeof header);
    return PyBytes_FromStringAndSize(bytes, sizeof bytes);
}

PyMethodDef trace_functions[] = {
    {"calls", read_calls, METH_VARARGS, NULL},
    {"trace_header", trace_header, METH_NOARGS, NULL},
    {0},
};
