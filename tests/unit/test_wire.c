/* Reading, writing and framing messages, and decoding values. */
#include "tests/support/basics.h"
#include "wire/framer.h"
#include "wire/value.h"

#include <sys/param.h>

#define BYTES(literal) \
    { \
        (literal), sizeof(literal) - 1 \
    }

static void a_read_past_the_end_fails_and_gives_nothing(void **state)
{
    WireReader reader = wire_reader((Text)BYTES("\1\2ab\0\xff\xff\xff\xff\0\0\0\0cd"));
    assert_int_equal(wire_read_u16(&reader), 0x102);
    assert_string_equal(wire_read_string(&reader).data, "ab");
    assert_null(wire_read_value(&reader).data);
    assert_non_null(wire_read_value(&reader).data);
    assert_false(reader.failed);
    assert_string_equal(wire_read_string(&reader).data, "");
    assert_int_equal(wire_read_char(&reader), 0);
    assert_true(reader.failed);
}

static void an_error_has_just_the_fields_that_were_given(void **state)
{
    Buffer out = {0};
    wire_put_error(&out, &(WireError){.sqlstate = "40001", .message = "m"});
    assert_true(text_equals(buffer_text(&out), (Text)BYTES("E\0\0\0\x1dSERROR\0VERROR\0C40001\0Mm\0\0")));
    Text body = text_from(buffer_text(&out), WIRE_HEADER_SIZE);
    assert_string_equal(wire_error_field(body, 'C').data, "40001");
    assert_string_equal(wire_error_field(body, 'H').data, "");
    buffer_free(&out);
}

/* Drops each x, collects each w whole and passes it, and streams the rest. */
static void filter(Framer *framer, Text input, Outlet *outlet)
{
    framer_feed(framer, input);
    for (Message message; framer_next(framer, outlet, &message) == FRAME_READY;) {
        if (message.type == 'w' && !framer_collect(framer, &message, SIZE_MAX))
            break;
        framer_pass(framer, &message, message.type == 'x' ? NULL : outlet);
        framer_pass_all(framer, 'd', outlet);
    }
    framer_keep_rest(framer);
    outlet_buffer(outlet);
}

static void messages_of_any_size_come_through_any_cuts(void **state)
{
    static const size_t STEPS[] = {1, 2, 3, 7, 4096, 70001, SIZE_MAX};
    const char *large = formatted("<%100000s>", "");
    Buffer stream = {0}, expected = {0};
    for (const char *type = "dwxWddXDWWx"; *type; type++) {
        char lower = (char)(*type | ' ');
        Text body = text_of(lower == *type ? type : large);
        wire_put_message(&stream, lower, body);
        if (lower != 'x')
            wire_put_message(&expected, lower, body);
    }
    FOR_EACH (step, STEPS, COUNT_OF(STEPS)) {
        Framer framer = {0};
        Outlet outlet = {0};
        for (size_t at = 0, size = 0; at < stream.length; at += size) {
            size = MIN(*step, stream.length - at);
            filter(&framer, text_slice(buffer_text(&stream), at, at + size), &outlet);
        }
        assert_true(text_equals(buffer_text(&outlet.made), buffer_text(&expected)));
        assert_null(framer.held.data);
        buffer_free(&outlet.made);
    }
    buffer_free(&stream);
    buffer_free(&expected);
}

static void a_large_held_message_is_not_copied_to_the_outlet(void **state)
{
    Buffer stream = {0};
    wire_put_message(&stream, 'w', text_of(formatted("%100000s", "")));
    wire_put_message(&stream, 'S', (Text){0});
    Framer framer = {0};
    Outlet outlet = {0};
    framer_feed(&framer, buffer_text(&stream));
    framer_keep_rest(&framer);
    assert_true(buffer_grow(&framer.held, 100));
    const char *storage = framer.held.data;
    buffer_append_string(&outlet.made, "ahead");
    filter(&framer, (Text){0}, &outlet);
    assert_ptr_equal(outlet.made.data, storage);
    assert_memory_equal(outlet.made.data, "ahead", 5);
    assert_true(text_equals(text_from(buffer_text(&outlet.made), 5), buffer_text(&stream)));
    buffer_free(&outlet.made);
    buffer_free(&stream);
}

static void impossible_lengths_are_malformed(void **state)
{
    const Text headers[] = {BYTES("Q\0\0\0\3"), BYTES("Q\x80\0\0\0")};
    FOR_EACH (header, headers, COUNT_OF(headers)) {
        Framer framer = {.input = *header};
        assert_int_equal(framer_next(&framer, NULL, &(Message){0}), FRAME_MALFORMED);
    }
}

static void binary_values_become_text_or_stay_as_they_are(void **state)
{
    const struct {
        uint32_t type;
        Text bytes;
        const char *text;
    } cases[] = {
        {OID_INT2, BYTES("\xff\xfe"), "-2"},
        {OID_INT8, BYTES("\x80\0\0\0\0\0\0\0"), "-9223372036854775808"},
        {OID_INT4, BYTES("\0\0\1"), NULL},
        {OID_NUMERIC, BYTES("\0\2\0\0\x40\0\0\1\0\14\x13\x88"), "-000125000e-4"},
        {OID_NUMERIC, BYTES("\0\0\0\0\xc0\0\0\0"), NULL},
        {OID_FLOAT4, BYTES("\x3f\xc0\0\0"), "1.5"},
        {OID_FLOAT8, BYTES("\x3f\xc0\0"), NULL},
        {OID_DATE, BYTES("\xff\xff\xff\xff"), "1999-12-31"},
        {OID_UUID, BYTES("0123456789abcdef"), "30313233343536373839616263646566"},
        {OID_BOOL, BYTES("\1"), "true"},
        {0, BYTES("\1"), NULL},
    };
    Arena arena = {0};
    FOR_EACH (each, cases, COUNT_OF(cases)) {
        Value value = value_as_text(value_of_field(each->bytes, true, each->type), &arena);
        assert_int_equal(value.form, each->text ? VALUE_TEXT : VALUE_BINARY);
        assert_true(text_equals(value.bytes, each->text ? text_of(each->text) : each->bytes));
    }
    arena_free(&arena);
}

static const char *elements_of(Text array, bool is_binary)
{
    Arena arena = {0};
    Buffer elements = {0};
    bool is_array = value_array_elements(value_of_field(array, is_binary, 0), &arena, &elements, 10);
    const char *words = is_array ? "" : "malformed";
    FOR_EACH (element, BUFFER_ITEMS(&elements, Value), is_array ? BUFFER_COUNT(&elements, Value) : 0)
        words =
            formatted("%s[%s]", words, element->form == VALUE_NULL ? "-" : kept(value_as_text(*element, &arena).bytes));
    buffer_free(&elements);
    arena_free(&arena);
    return words;
}

static void arrays_give_their_elements(void **state)
{
    assert_string_equal(elements_of(text_of("{{ a b ,NULL},{\"null\",\"x\\\",}\"}}"), false), "[a b][-][null][x\",}]");
    assert_string_equal(elements_of(text_of("{1,2"), false), "malformed");
    Text binary = BYTES("\0\0\0\1\0\0\0\1\0\0\0\x15\0\0\0\2\0\0\0\1\0\0\0\2\0\7\xff\xff\xff\xff");
    assert_string_equal(elements_of(binary, true), "[7][-]");
    assert_string_equal(elements_of(text_slice(binary, 0, binary.length - 1), true), "malformed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_read_past_the_end_fails_and_gives_nothing),
        cmocka_unit_test(an_error_has_just_the_fields_that_were_given),
        cmocka_unit_test(messages_of_any_size_come_through_any_cuts),
        cmocka_unit_test(a_large_held_message_is_not_copied_to_the_outlet),
        cmocka_unit_test(impossible_lengths_are_malformed),
        cmocka_unit_test(binary_values_become_text_or_stay_as_they_are),
        cmocka_unit_test(arrays_give_their_elements),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
