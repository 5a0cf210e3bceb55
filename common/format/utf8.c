#include "common/format/utf8.h"

#include <stdio.h>
#include <string.h>

bool utf8_can_encode(uint32_t code) {
    return code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
}

size_t utf8_decode(const char *at, const char *end, uint32_t *code) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    uint32_t first = *code = (unsigned char)*at;
    if (first < 0x80) return 1;
    size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
    if (first < 0xc0 || first >= 0xf8 || length > (size_t)(end - at)) return 0;
    *code = first & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80) return 0;
        *code = *code << 6 | ((uint32_t)at[i] & 0x3f);
    }
    return *code >= least[length] && utf8_can_encode(*code) ? length : 0;
}

void utf8_append(Text *text, uint32_t code) {
    static const uint32_t lead[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    text_putc(text, (char)(lead[more] | code >> 6 * more));
    while (more-- > 0) text_putc(text, (char)(0x80 | (code >> 6 * more & 0x3f)));
}

void utf8_append_quoted(Text *text, Bytes string, const char *also_escaped) {
    text_putc(text, '"');
    for (const char *at = string.data, *end = at + string.size; at < end;) {
        uint32_t code;
        size_t length = utf8_decode(at, end, &code);
        bool breaks_line = code == 0x2028 || code == 0x2029;
        if (length == 0)
            text_puts(text, "\\ufffd");
        else if (*at == '"' || *at == '\\' || *at == '\n')
            text_printf(text, "\\%c", *at == '\n' ? 'n' : *at);
        else if (code < 0x20 || code == 0x7f || breaks_line || strchr(also_escaped, *at))
            text_printf(text, "\\u%04x", (unsigned)code);
        else
            text_append(text, at, length);
        at += length ? length : 1;
    }
    text_putc(text, '"');
}

Bytes utf8_without_mark(Bytes text) {
    bool marked = text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0;
    return marked ? (Bytes){text.data + 3, text.size - 3} : text;
}

/* By its byte-order mark, or by the zero bytes beside two ASCII characters. */
static bool is_utf16(Bytes text) {
    const char *b = text.data;
    if (text.size >= 2 && (memcmp(b, "\xff\xfe", 2) == 0 || memcmp(b, "\xfe\xff", 2) == 0))
        return true;
    return text.size >= 4 && !b[0] != !b[1] && !b[0] == !b[2] && !b[1] == !b[3];
}

bool utf8_check(Bytes text, size_t *offset, Error *err) {
    *offset = 0;
    if (is_utf16(text)) return bad_input(err, "the text is UTF-16; save it as UTF-8");
    for (size_t i = 0, length; i < text.size; i += length) {
        uint32_t code;
        length = utf8_decode(text.data + i, text.data + text.size, &code);
        if (length > 0 && code != 0) continue;
        *offset = i;
        if (length > 0) return bad_input(err, "a NUL byte; this is not a text file");
        return bad_input(err,
                         "byte 0x%02X is not UTF-8 (the text may be Latin-1 or Windows-1252); "
                         "save it as UTF-8",
                         (unsigned char)text.data[i]);
    }
    return true;
}

Phrase phrase_excerpt(const char *bytes, size_t size) {
    enum { ROOM = 80 };
    Phrase phrase = {""};
    size_t used = 0, i = 0;
    while (i < size && used < ROOM) {
        uint32_t code;
        size_t length = utf8_decode(bytes + i, bytes + size, &code);
        if (length == 0 || code < 0x20 || (code >= 0x7f && code <= 0xa0)) {
            used += (size_t)snprintf(phrase.text + used, 5, "\\x%02X", (unsigned char)bytes[i++]);
        } else {
            memcpy(phrase.text + used, bytes + i, length);
            used += length;
            i += length;
        }
    }
    if (i < size) memcpy(phrase.text + used, "...", 4);
    return phrase;
}

/* Unicode's other spaces, joiners and marks of direction; and, with nothing before them to change,
 * combining accents and variation selectors. */
static bool leaves_no_mark(uint32_t code, bool is_first) {
    static const struct {
        uint32_t first, last;
        bool modifies;
    } blocks[] = {{0x80, 0xa0, false},     {0xad, 0xad, false},     {0x300, 0x36f, true},
                  {0x61c, 0x61c, false},   {0x1680, 0x1680, false}, {0x180e, 0x180e, false},
                  {0x2000, 0x200f, false}, {0x2028, 0x202f, false}, {0x205f, 0x206f, false},
                  {0x2800, 0x2800, false}, {0x3000, 0x3000, false}, {0x3164, 0x3164, false},
                  {0xfe00, 0xfe0f, true},  {0xfeff, 0xfeff, false}};
    for (size_t i = 0; i < COUNT_OF(blocks) && code >= blocks[i].first; i++)
        if (code <= blocks[i].last) return is_first || !blocks[i].modifies;
    return false;
}

const char *string_visible(Arena *arena, const char *name) {
    Text shown = text_new(arena);
    const char *end = name + strlen(name), *inner = name + strspn(name, " "), *inner_end = end;
    while (inner_end > inner && inner_end[-1] == ' ') inner_end--;
    for (const char *at = name; at < end;) {
        uint32_t code;
        size_t length = utf8_decode(at, end, &code);
        if (at < inner || at >= inner_end)
            text_puts(&shown, "␣");
        else if (!length || code < 0x20 || code == 0x7f)
            text_printf(&shown, "\\x%02x", (unsigned char)*at);
        else if (leaves_no_mark(code, at == name))
            text_printf(&shown, "\\u%04x", (unsigned)code);
        else
            text_printf(&shown, "%.*s", (int)length, at);
        at += length ? length : 1;
    }
    return text_string(&shown);
}
