/* `make install`, and that the man page and the completion know every command and flag that the program takes. */
#include "tests/support/support.h"

static const char *root;
static const char *program;
static const char *commands[32];
static size_t command_count;

static void make(const char *target, const char *destination)
{
    /* -o: install the program under test as it is. */
    run_ok("MAKEFLAGS= make -s -o '%s' BUILD=\"$(dirname '%s')\" PREFIX=/opt/gate DESTDIR='%s' %s", lockgate_program(),
           lockgate_program(), destination, target);
}

/* What bash offers for the last word of the line, which ends in a blank if that word is empty. */
static const char *completions(const char *line)
{
    const char *script =
        scratch_file("complete.bash", formatted("source '%s/share/bash-completion/completions/lockgate'\n"
                                                "COMP_WORDS=(lockgate %s'')\nCOMP_CWORD=$((${#COMP_WORDS[@]} - 1))\n"
                                                "_lockgate '%s' \"${COMP_WORDS[-1]}\" \"${COMP_WORDS[-2]}\"\n"
                                                "printf '%%s\\n' \"${COMPREPLY[@]}\"\n",
                                                root, line, program));
    return run_ok("bash %s", script);
}

/* One a line. */
static const char *flags_in_help(const char *command)
{
    return run_ok("'%s' %s --help | grep -E '^ {2,6}-' | grep -oE -- '--[a-z-]+' | sort -u", program, command);
}

/* Adds those that the help lists, which is "" for the program's own or "audit " for that command's. */
static void add_commands(const char *parent)
{
    const char *names =
        run_ok("'%s' %s --help | awk '/^  [a-z]/ { print $1 }' | grep -vx -e help -e audit", program, parent);
    for (const char *name = names; *name; name = strchr(name, '\n') + 1)
        commands[command_count++] = formatted("%s%.*s", parent, (int)strcspn(name, "\n"), name);
}

static void assert_contains_each(const char *whole, const char *lines)
{
    assert_true(*lines);
    for (const char *line = lines; *line; line = strchr(line, '\n') + 1)
        assert_contains(whole, kept((Text){line, strcspn(line, "\n")}));
}

static void the_installed_program_accepts_the_installed_rules(void **state)
{
    run_ok("for file in '%s'/share/lockgate/rules/*.yaml; do '%s' check \"$file\" || exit; done", root, program);
}

static void the_rules_of_the_package_and_the_containers_are_sound(void **state)
{
    const char *from_config_map = run_ok("sed -n '/rules.yaml: |/,/^---/s/^    //p' docker/kubernetes.yaml");
    assert_contains(from_config_map, "guard");
    const char *paths[] = {"packaging/rules.yaml", "docker/rules.yaml", scratch_file("rules.yaml", from_config_map)};
    FOR_EACH (path, paths, COUNT_OF(paths))
        run_ok("'%s' check %s", program, *path);
}

static void every_variable_in_the_package_and_the_containers_is_a_flag_of_serve(void **state)
{
    assert_contains_each(flags_in_help("serve"), run_ok("grep -rhoE 'LOCKGATE_[A-Z_]+' packaging docker | sort -u | "
                                                        "sed 's/LOCKGATE_/--/' | tr A-Z_ a-z-"));
}

static void the_image_names_an_admin_socket_only_where_it_can_be_made(void **state)
{
    const char *script = scratch_file("entrypoint", "");
    run_ok("sed 's|/run/lockgate|%s.run|; s/exec lockgate/exec/' docker/entrypoint > %s", script, script);
    const char *start = formatted("sh %s sh -c 'echo \"<$LOCKGATE_ADMIN_SOCKET>\"'", script);
    assert_contains(run_ok("%s", start), "<>");
    assert_contains(run_ok("mkdir %s.run && %s", script, start), formatted("<%s.run/admin.sock>", script));
    assert_contains(run_ok("LOCKGATE_ADMIN_SOCKET=mine %s", start), "<mine>");
}

static void the_man_page_has_every_command_with_its_flags(void **state)
{
    FOR_EACH (command, commands, command_count) {
        const char *entries = run_ok("sed -n '/^.SS \"%s\"/,/^.S[SH]/p' '%s/share/man/man1/lockgate.1' | "
                                     "grep -A2 '^.TP' | tr -d '\\\\'",
                                     *command, root);
        assert_contains_each(entries, flags_in_help(*command));
    }
    assert_lacks(file_contents(formatted("%s/share/man/man1/lockgate.1", root)), "@PREFIX@");
}

static void completion_offers_every_command_and_its_flags(void **state)
{
    FOR_EACH (command, commands, command_count) {
        const char *last_word = strchr(*command, ' ') ? strchr(*command, ' ') + 1 : *command;
        assert_string_equal(completions(*command), formatted("%s\n", last_word));
        assert_contains_each(completions(formatted("%s --", *command)), flags_in_help(*command));
    }
    assert_string_equal(completions("help audit ver"), "verify\n");
    assert_string_equal(completions("serve --login "), "relay\npassword\n");
    assert_string_equal(completions("serve --rules "), "\n");
}

static void uninstall_leaves_no_file(void **state)
{
    const char *destination = scratch_folder();
    make("install", destination);
    make("uninstall", destination);
    assert_string_equal(run_ok("find %s -type f", destination), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_installed_program_accepts_the_installed_rules),
        cmocka_unit_test(the_rules_of_the_package_and_the_containers_are_sound),
        cmocka_unit_test(every_variable_in_the_package_and_the_containers_is_a_flag_of_serve),
        cmocka_unit_test(the_image_names_an_admin_socket_only_where_it_can_be_made),
        cmocka_unit_test(the_man_page_has_every_command_with_its_flags),
        cmocka_unit_test(completion_offers_every_command_and_its_flags),
        cmocka_unit_test(uninstall_leaves_no_file),
    };
    const char *destination = formatted("%s/with a blank", scratch_folder());
    make("install", destination);
    root = formatted("%s/opt/gate", destination);
    program = formatted("%s/bin/lockgate", root);
    add_commands("");
    add_commands("audit ");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
