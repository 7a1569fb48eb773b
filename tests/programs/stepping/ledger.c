/* Keeps SQLite and Lua busy on two threads, with callbacks from them and from the C library. */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROWS = 12 };

typedef struct {
    char *names[ROWS];
    int count;
    FILE *log;
} Ledger;

static int by_name(const void *a, const void *b)
{
    int order = strcmp(*(char *const *)a, *(char *const *)b);
    return (order > 0) - (order < 0);
}

static int add_row(void *context, int columns, char **values, char **names)
{
    Ledger *ledger = context;
    if (ledger->count < ROWS)
        ledger->names[ledger->count++] = strdup(values[0]);
    return fprintf(ledger->log, "%s=%s\n", names[0], values[columns - 1]) < 0;
}

static void label(sqlite3_context *context, int count, sqlite3_value **values)
{
    char text[40];
    snprintf(text, sizeof text, "item %.2f", sqlite3_value_double(values[count - 1]));
    sqlite3_result_text(context, text, -1, SQLITE_TRANSIENT);
}

static int note(lua_State *lua)
{
    Ledger *ledger = lua_touserdata(lua, lua_upvalueindex(1));
    fputs(luaL_checkstring(lua, 1), ledger->log);
    return fflush(ledger->log);
}

static void query(sqlite3 *database, Ledger *ledger)
{
    ledger->count = 0;
    sqlite3_exec(database,
                 "select label(column1 * 37 % 11) from (values (1), (2), (3), (4)) order by 1",
                 add_row, ledger, NULL);
    qsort(ledger->names, (size_t)ledger->count, sizeof *ledger->names, by_name);
    for (int i = 0; i < ledger->count; i++)
        free(ledger->names[i]);
}

static void *work(void *unused)
{
    Ledger ledger = {.log = fopen("/dev/null", "w")};
    sqlite3 *database;
    sqlite3_open(":memory:", &database);
    sqlite3_create_function(database, "label", 1, SQLITE_UTF8, NULL, label, NULL, NULL);
    lua_State *lua = luaL_newstate();
    luaL_requiref(lua, "string", luaopen_string, 1);
    lua_pushlightuserdata(lua, &ledger);
    lua_pushcclosure(lua, note, 1);
    lua_setglobal(lua, "note");
    for (;;) {
        query(database, &ledger);
        (void)luaL_dostring(lua, "for i = 1, 3 do note(('%d: %g'):format(i, i / 7):gsub('%d+', "
                                 "function(digits) return digits:reverse() .. i end)) end");
        usleep(1);
    }
    return unused;
}

int main(void)
{
    pthread_t worker;
    pthread_create(&worker, NULL, work, NULL);
    return work(NULL) != NULL;
}
