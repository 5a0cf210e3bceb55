#include "tests/support/markup_check.h"

#include <ctype.h>
#include <string.h>

#include "common/format/utf8.h"

static const char PAIRED[] =
    " html head title style body nav main header footer section article div span p a b i h1 h2 h3 "
    "h4 figure figcaption code pre table thead tbody tr th td details summary dl dt dd button "
    "label "
    "select output noscript template script svg g path rect circle text ";
static const char UNPAIRED[] = " meta link input ";

size_t count_occurrences(const char *text, const char *words) {
    size_t count = 0;
    for (; (text = strstr(text, words)); text++) count++;
    return count;
}

static bool starts(const char *text, const char *words) {
    return strncmp(text, words, strlen(words)) == 0;
}

static void check_characters(const char *from, const char *to) {
    for (const char *at = from; at < to; at++) {
        bool entity = starts(at, "&lt;") || starts(at, "&gt;") || starts(at, "&amp;") ||
                      starts(at, "&quot;") || starts(at, "&#10;") || starts(at, "&#9;");
        bool not_finite = (starts(at, "nan") || starts(at, "inf")) &&
                          !islower((unsigned char)at[3]) && !islower((unsigned char)at[-1]);
        bool control = (unsigned char)*at < ' ' && *at != '\n';
        require((*at != '&' || entity) && *at != '<' && !not_finite && !control,
                "bad text at: %.60s", at);
    }
}

void assert_well_formed(const char *document) {
    const char *open[32], *at = document;
    size_t depth = 0, offset;
    assert_ok(utf8_check((Bytes){document, strlen(document)}, &offset, &test_error));
    for (const char *tag, *end; (tag = strchr(at, '<')); at = end + 1) {
        check_characters(at, tag);
        end = strchr(tag, '>');
        require(end, "an unfinished tag: %.60s", tag);
        if (tag[1] == '!' || tag[1] == '?') continue;
        check_characters(tag + 1, end);
        bool closes = tag[1] == '/';
        const char *start = tag + 1 + closes;
        const char *name = test_format(" %.*s ", (int)strcspn(start, " />"), start);
        if (strstr(UNPAIRED, name)) continue;
        require(strstr(PAIRED, name), "an unknown element: %.60s", tag);
        if (closes) {
            require(depth > 0 && strcmp(open[depth - 1], name) == 0, "a stray end tag: %.60s", tag);
            depth--;
        } else if (end[-1] != '/') {
            require(depth < COUNT_OF(open), "too deep: %.60s", tag);
            open[depth++] = name;
        }
        if (closes || (strcmp(name, " script ") != 0 && strcmp(name, " style ") != 0)) continue;
        end = strstr(end, "</s");
        require(end, "%s does not end", name);
        end--;
    }
    assert_int_equal(depth, 0);
}
