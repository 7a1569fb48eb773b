// Spends its time in the C and C++ libraries and in callbacks from them, under a fast timer.
#include <sys/time.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <sstream>
#include <stdexcept>
#include <vector>

#include <alloca.h>
#include <regex.h>
#include <time.h>

#define STEP __attribute__((noinline)) static

static volatile long total;

STEP int compare(const void *a, const void *b)
{
    return strcoll(*(char *const *)a, *(char *const *)b) + (int)(total & 0);
}

STEP void sort_words(int round)
{
    char *words[24];
    for (int i = 0; i < 24; i++)
        total += asprintf(&words[i], "%x-%.2f", (i + round) * 7919 % 1009, i / 3.0);
    qsort(words, 24, sizeof *words, compare);
    for (char *word : words)
        free(word);
}

STEP void parse_numbers(int round)
{
    char *text = (char *)alloca(64 + round % 64);
    time_t when = round * 86400L;
    strftime(text, 64, "%Y.%m %d", gmtime(&when));
    int day;
    total += (long)strtod(text, nullptr) + sscanf(text, "%*f %d", &day);
}

STEP void match(int)
{
    regex_t pattern;
    if (!regcomp(&pattern, "(a|b)+c", REG_EXTENDED))
        total += regexec(&pattern, "abababc", 0, nullptr, 0);
    regfree(&pattern);
}

STEP void count_words(int round)
{
    std::map<std::string, int> counts;
    std::stringstream text;
    for (int i = 0; i < 30; i++)
        text << "a rather long word " << i * round % 7 << ' ';
    for (std::string word; text >> word;)
        counts[word]++;
    total += (long)counts.size();
}

STEP long evaluate(int depth, int round)
{
    switch (depth ? (depth + round) % 6 : 6) {
    case 0:
        return evaluate(depth - 1, round) * 3;
    case 1:
        return evaluate(depth - 1, round + 1) - evaluate(depth - 1, round + 2);
    case 2:
        return evaluate(depth - 1, round + 3) / (total | 1);
    case 3:
        return evaluate(depth - 1, round + 2) ^ evaluate(depth / 2, round);
    case 4:
        return evaluate(depth - 1, round + 5) % 1000;
    case 5:
        return evaluate(depth - 1, round) + rand();
    default:
        return (long)std::to_string(round).size();
    }
}

int main()
{
    std::vector<std::function<void(int)>> steps = {sort_words, parse_numbers, match, count_words,
                                                   [](int round) {
                                                       for (int i = 0; i < 60; i++)
                                                           total += evaluate(12, round + i);
                                                   }};
    for (int round = 0;; round++) {
        if (round == 2) {
            itimerval often = {{0, 1000}, {0, 1000}};
            setitimer(ITIMER_VIRTUAL, &often, nullptr);
        }
        for (const auto &step : steps)
            step(round);
    }
}
