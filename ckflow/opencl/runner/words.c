#include "output.h"
#include "plan.h"

#include <string.h>

static char line[1 << 16], *cursor = line;
static unsigned step_number;

void bad_plan(const char *reason) { die("step %u of the plan: %s", step_number, reason); }

bool next_step(FILE *plan) {
    step_number++;
    if (!fgets(line, sizeof line, plan)) return false;
    char *end = strchr(line, '\n');
    if (!end) bad_plan("the line is cut short or too long");
    *end = 0;
    cursor = line;
    return true;
}

bool more_words(void) { return *cursor != 0; }

char *word(void) {
    if (!more_words()) bad_plan("a word is missing");
    char *start = cursor;
    cursor += strcspn(cursor, " ");
    if (*cursor) *cursor++ = 0;
    return start;
}

char *rest_of_line(void) { return cursor; }

size_t number_below(size_t limit) {
    const char *digit = word();
    size_t value = 0;
    do {
        if (*digit < '0' || *digit > '9') bad_plan("expected a whole number");
        if (value > (SIZE_MAX - 9) / 10) bad_plan("a number is out of range");
        value = value * 10 + (size_t)(*digit - '0');
    } while (*++digit);
    if (value >= limit) bad_plan("a number is out of range");
    return value;
}
