/* Frames in aligned columns that fit the terminal, with notes between them. */
#pragma once

#include "model/report.h"
#include "render/terminal.h"

/* A frame, or else a note. */
typedef struct {
    const Frame *frame;
    uint64_t number;
    const char *note;
    uint64_t weight; /* how many frames it stands for */
} Row;

typedef VEC(Row) Rows;

/* What the threads of one report share. */
typedef struct {
    Terminal terminal;
    const Report *report;
    bool show_all;
    const char *source_root; /* is left out of paths */
    Arena arena;
    Map needs, cells; /* by frame_key */
} Page;

void page_free(Page *page);
/* FILE:LINE, in the page's arena. Either may be missing. */
const char *page_place(Page *page, const char *file, uint32_t line);
void write_note(Page *page, const char *note);
/* `last_number` sets the width of the numbers. */
void write_rows(Page *page, const Rows *rows, uint64_t last_number);
