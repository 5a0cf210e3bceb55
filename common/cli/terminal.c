#define _DEFAULT_SOURCE /* TIOCGWINSZ */
#define _DARWIN_C_SOURCE
#include "common/cli/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/format/utf8.h"

enum { DEFAULT_WIDTH = 100, LEAST_WIDTH = 20, MOST_WIDTH = 1000, LONGEST_NOTE = 2400 };

static const char *program_name = "headlight";
static int output_failure; /* the errno of the first failed write */
static pthread_mutex_t error_stream = PTHREAD_MUTEX_INITIALIZER;
static bool status_showing;

/* The variable's value, or NULL if it is unset or empty. */
static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool locale_is_utf8(void) {
    const char *locale = setting("LC_ALL");
    if (!locale) locale = setting("LC_CTYPE");
    if (!locale) locale = setting("LANG");
    return locale && (strstr(locale, "UTF-8") || strstr(locale, "utf8") ||
                      strstr(locale, "utf-8") || strstr(locale, "UTF8"));
}

static int width_of(Stream stream) {
    const char *columns = setting("COLUMNS");
    long width = columns ? strtol(columns, NULL, 10) : 0;
#ifdef TIOCGWINSZ
    struct winsize size = {0};
    if (ioctl((int)stream, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) width = size.ws_col;
#endif
    if (width <= 0) return DEFAULT_WIDTH;
    return width < LEAST_WIDTH ? LEAST_WIDTH : width > MOST_WIDTH ? MOST_WIDTH : (int)width;
}

Terminal terminal_of(Stream stream) {
    const char *kind = setting("TERM");
    bool interactive = isatty((int)stream) && !(kind && strcmp(kind, "dumb") == 0);
    return (Terminal){.interactive = interactive,
                      .colour = interactive && !setting("NO_COLOR"),
                      .unicode = locale_is_utf8(),
                      .width = width_of(stream)};
}

/* Decodes the printable character at `s` and returns its length; 0 for a control character or
 * malformed UTF-8. */
static size_t printable_at(const char *s, uint32_t *code) {
    size_t length = utf8_decode(s, s + strnlen(s, 4), code);
    return *code < 0x20 || (*code >= 0x7f && *code < 0xa0) ? 0 : length;
}

/* Writes how the character at `s` is shown, and returns how many bytes of `s` that took. */
static size_t escape_one(const char *s, char shown[5]) {
    uint32_t code;
    size_t length = printable_at(s, &code);
    if (length)
        snprintf(shown, 5, "%.*s", (int)length, s);
    else
        snprintf(shown, 5, "\\x%02x", (unsigned char)*s);
    return length ? length : 1;
}

void text_escaped(Text *text, const char *string) {
    while (*string) {
        char shown[5];
        string += escape_one(string, shown);
        text_puts(text, shown);
    }
}

const char *string_escaped(Arena *arena, const char *string) {
    Text text = text_new(arena);
    text_escaped(&text, string);
    return text_string(&text);
}

static const char *style_code(Style style) {
    static const char *const codes[] = {"\033[0m",  "\033[1m",  "\033[2m",
                                        "\033[31m", "\033[32m", "\033[33m"};
    return codes[style];
}

void text_styled(Text *text, const char *string, Style style, bool colour) {
    bool styled = colour && style != STYLE_PLAIN;
    if (styled) text_puts(text, style_code(style));
    text_escaped(text, string);
    if (styled) text_puts(text, style_code(STYLE_PLAIN));
}

/* The main blocks of combining and of double-width characters. wcwidth would need a locale. */
static int columns_of(uint32_t code) {
    static const struct {
        uint32_t first, last;
        int columns;
    } blocks[] = {{0x300, 0x36f, 0},    {0x1100, 0x115f, 2}, {0x200b, 0x200f, 0},
                  {0x2e80, 0xa4cf, 2},  {0xac00, 0xd7a3, 2}, {0xf900, 0xfaff, 2},
                  {0xfe00, 0xfe0f, 0},  {0xff00, 0xff60, 2}, {0x1f300, 0x1faff, 2},
                  {0x20000, 0x3fffd, 2}};
    for (size_t i = 0; i < COUNT_OF(blocks) && code >= blocks[i].first; i++)
        if (code <= blocks[i].last) return blocks[i].columns;
    return 1;
}

int display_width(const char *string) {
    int width = 0;
    while (*string) {
        uint32_t code;
        size_t length = printable_at(string, &code);
        width += length ? columns_of(code) : 1;
        string += length ? length : 1;
    }
    return width;
}

static void note_output(bool ok) {
    if (!ok && !output_failure) output_failure = errno ? errno : EIO;
}

bool output_if_whole(const Text *text, Error *err) {
    if (!arena_ok(text->arena, err)) return false;
    if (!output_failure && text->size)
        note_output(fwrite(text->data, 1, text->size, stdout) == text->size);
    return true;
}

void output_printf(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!output_failure) note_output(vfprintf(stdout, format, arguments) >= 0);
    va_end(arguments);
}

void output_flush(void) {
    note_output(fflush(stdout) == 0);
}

/* Allocates nothing, since it must be able to say that memory ran out. */
static void print_line(const char *label, Style style, const char *message) {
    char line[4 * LONGEST_NOTE];
    size_t size = 0;
    for (line[0] = '\0'; *message && size + 5 < sizeof line; size += strlen(line + size))
        message += escape_one(message, line + size);
    bool colour = terminal_of(STREAM_ERR).colour && *label;
    pthread_mutex_lock(&error_stream);
    fprintf(stderr, "%s%s%s%s%s%s\n", status_showing ? "\r\033[K" : "",
            colour ? style_code(style) : "", label, *label ? ": " : "",
            colour ? style_code(STYLE_PLAIN) : "", line);
    status_showing = false;
    pthread_mutex_unlock(&error_stream);
}

static void print_formatted(const char *label, const char *format, va_list arguments) {
    char message[LONGEST_NOTE];
    vsnprintf(message, sizeof message, format, arguments);
    print_line(label, STYLE_YELLOW, message);
}

void print_note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_formatted("", format, arguments);
    va_end(arguments);
}

void print_warning(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_formatted("warning", format, arguments);
    va_end(arguments);
}

void print_each_warning(StringList warnings) {
    for (size_t i = 0; i < warnings.count; i++) print_warning("%s", warnings.items[i]);
}

void print_status(const char *line) {
    pthread_mutex_lock(&error_stream);
    if (*line || status_showing) fprintf(stderr, "\r%s\033[K", line);
    status_showing = *line;
    pthread_mutex_unlock(&error_stream);
}

void program_begin(const char *name) {
    program_name = name;
    /* A closed stream's number would go to the next file opened, and our messages with it. */
    for (int stream = 0; stream <= STREAM_ERR; stream++)
        if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
    signal(SIGXFSZ, SIG_IGN); /* a file over `ulimit -f` is then a failed write like any other */
}

static void print_form(const Error *err) {
    if (*err->form) print_line("", STYLE_PLAIN, "");
    for (const char *at = err->form; *at; at += *at == '\n') {
        char line[sizeof err->form];
        size_t size = strcspn(at, "\n");
        snprintf(line, sizeof line, "%.*s", (int)size, at);
        print_line("", STYLE_PLAIN, line);
        at += size;
    }
}

int program_end(bool ok, const Error *err) {
    print_status("");
    output_flush();
    if (!ok) print_line(program_name, STYLE_RED, err->message);
    if (!ok) print_form(err);
    if (output_failure && output_failure != EPIPE) {
        char message[128];
        snprintf(message, sizeof message, "cannot write to standard output: %s",
                 strerror(output_failure));
        print_line(program_name, STYLE_RED, message);
    }
    return !ok ? (int)err->status : output_failure ? STATUS_FAILED : STATUS_OK;
}
