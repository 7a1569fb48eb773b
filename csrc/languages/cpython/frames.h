/* A thread state's frames, and the C frames that run them. */
#pragma once

#include "languages/cpython/objects.h"
#include "languages/cpython/process_state.h"

/* Appends those frames that Python itself would show. False if the chain is damaged after them.
 * `seen` holds every frame met so far, in any state. */
bool read_frames(Heap *heap, uint64_t state, int64_t interpreter, Map *seen, PythonFrames *frames);

/* Appends the frame at `frame.address`, unless Python would hide it. False if it is damaged. */
bool add_python_frame(Heap *heap, PythonFrame frame, int64_t owner, PythonFrames *frames);
/* Of the frame's instruction, in bytes; negative before the first. */
int64_t bytecode_offset(Heap *heap, uint64_t frame, Object code);
/* The report's form of a frame, which is the `index`th of its stack. */
Frame reported_frame(PythonFrame *frame, size_t index);

/* The index, from `first` on, of the C frame that holds `address`; or UNPLACED. */
ptrdiff_t physical_at(const Stack *stack, size_t first, uint64_t address);
/* Sets `physical` where it is certain. */
void place_frames(Process *process, const Module *interpreter, const Stack *stack,
                  PythonThread *thread);
