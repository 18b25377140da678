/* The login's messages, and lockgate's own side of SCRAM. */
#include "proxy/auth/authentication.h"
#include "tests/integration/mock_upstream.h"
#include "tests/support/support.h"

#define OK LITERAL("\0\0\0\0")
#define OFFER_OF_BOTH LITERAL("\0\0\0\x0aSCRAM-SHA-256-PLUS\0SCRAM-SHA-256\0\0")
#define NONCE "rOprNGfwEbeRWgbNEkqO"

static Scram *start_example(Buffer *out)
{
    return scram_start(&(ScramStart){.user = "user", .password = "pencil", .nonce = NONCE}, out);
}

static void scram_gives_the_example_of_rfc_7677(void **state)
{
    Buffer out = {0};
    Scram *scram = start_example(&out);
    assert_string_equal(buffer_string(&out), "n,,n=user,r=" NONCE);
    assert_true(scram_read_challenge(
        scram, text_of("r=" NONCE "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096")));
    scram_derive_key(scram);
    buffer_clear(&out);
    assert_true(scram_put_proof(scram, &out));
    assert_string_equal(buffer_string(&out), "c=biws,r=" NONCE "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,"
                                             "p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=");
    assert_true(scram_check_server(scram, text_of("v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=")));
    assert_false(scram_check_server(scram, text_of("v=7rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=")));
    assert_false(scram_check_server(scram, text_of("v=")));
    scram_free(scram);
    buffer_free(&out);
}

static void scram_refuses_a_bad_challenge(void **state)
{
    const char *challenges[] = {"",
                                "r=" NONCE ",s=AAAA,i=1",
                                "r=somebody-elses-longer-nonce,s=AAAA,i=1",
                                "r=" NONCE "x,s=,i=1",
                                "r=" NONCE "x,s=A!AA,i=1",
                                "r=" NONCE "x,s=AAA,i=1",
                                "r=" NONCE "x,s=AAAA",
                                "r=" NONCE "x,s=AAAA,i=0",
                                "r=" NONCE "x,s=AAAA,i=10000001",
                                "r=" NONCE "x,s=AAAA,i=99999999999999999999"};
    FOR_EACH (challenge, challenges, COUNT_OF(challenges)) {
        Buffer out = {0};
        Scram *scram = start_example(&out);
        assert_false(scram_read_challenge(scram, text_of(*challenge)));
        scram_free(scram);
        buffer_free(&out);
    }
}

static void a_server_cannot_skip_its_part_of_lockgates_own_scram(void **state)
{
    Authentication login = {.terms = {.asks_password = true, .client_has_tls = true, .server_has_tls = true}};
    buffer_append_string(&login.terms.binding, "digest");
    authentication_from_server(&login, OFFER_OF_BOTH);
    assert_true(text_equals(buffer_text(&login.to_client), LITERAL("R\0\0\0\x08\0\0\0\x03")));
    authentication_from_client(&login, 'p', LITERAL("pencil\0"));
    assert_non_null(memmem(login.to_server.data, login.to_server.length, "p=tls-server-end-point", 22));
    assert_null(memmem(login.to_server.data, login.to_server.length, "pencil", 6));
    authentication_from_server(&login, OK);
    assert_false(login.is_done);
    assert_contains(login.refusal->reason, "did not complete SCRAM");
    authentication_free(&login);
}

static void only_a_client_that_needs_credentials_is_refused_for_giving_none(void **state)
{
    for (unsigned needs = 0; needs <= 1; needs++) {
        for (unsigned is_asked = 0; is_asked <= 1; is_asked++) {
            Authentication login = {.terms.needs_credentials = needs};
            if (is_asked) {
                authentication_from_server(&login, LITERAL("\0\0\0\x05salt"));
                authentication_from_client(&login, 'p', LITERAL("md5...\0"));
            }
            authentication_from_server(&login, OK);
            assert_int_equal(login.is_done, !needs || is_asked);
            assert_int_equal(login.refusal != NULL, !login.is_done);
            authentication_free(&login);
        }
    }
}

static void nothing_but_an_answer_reaches_the_server_before_the_session(void **state)
{
    Authentication login = {0};
    assert_false(authentication_wants(&login, 'p'));
    authentication_from_server(&login, LITERAL("\0\0\0\x08token"));
    assert_true(authentication_wants(&login, 'p'));
    assert_false(authentication_wants(&login, 'Q'));
    authentication_from_server(&login, LITERAL("\0\0\0\x03"));
    authentication_from_client(&login, 'Q', LITERAL("DELETE FROM ledger\0"));
    assert_string_equal(login.refusal->sqlstate, "08P01");
    assert_int_equal(login.to_server.length, 0);
    authentication_free(&login);
}

static void a_relayed_client_that_binds_or_would_is_refused_unless_the_certificate_is_shared(void **state)
{
    for (unsigned shares = 0; shares <= 1; shares++) {
        for (const char *flag = "nyp"; *flag; flag++) {
            Authentication login = {
                .terms = {.client_has_tls = true, .server_has_tls = true, .shares_certificate = shares}};
            char first[] = "SCRAM\0\0\0\0\x01?";
            first[sizeof first - 2] = *flag;
            authentication_from_server(&login, OFFER_OF_BOTH);
            authentication_from_client(&login, 'p', LITERAL(first));
            assert_int_equal(login.refusal == NULL, shares || *flag == 'n');
            authentication_free(&login);
        }
    }
}

static void neither_a_password_nor_a_token_is_asked_for_where_it_would_be_exposed(void **state)
{
    const Text requests[] = {LITERAL("\0\0\0\x03"), LITERAL("\0\0\0\x0aOAUTHBEARER\0\0")};
    FOR_EACH (request, requests, COUNT_OF(requests)) {
        Authentication login = {.terms = {.client_has_tls = true, .exposes_password = true}};
        authentication_from_server(&login, *request);
        assert_ptr_equal(login.refusal, &refusal_exposed_password);
        assert_int_equal(login.to_client.length, 0);
        authentication_free(&login);
    }
}

static void a_password_that_one_host_got_is_not_exposed_to_the_next(void **state)
{
    Authentication login = {.terms.client_has_tls = true};
    authentication_from_server(&login, LITERAL("\0\0\0\x03"));
    assert_false(authentication_can_restart(&login));
    authentication_from_client(&login, 'p', LITERAL("pencil\0"));
    assert_true(authentication_can_restart(&login));
    authentication_restart(&login);
    login.terms = (AuthenticationTerms){.client_has_tls = true, .exposes_password = true};
    authentication_from_server(&login, LITERAL("\0\0\0\x03"));
    assert_ptr_equal(login.refusal, &refusal_exposed_password);
    assert_int_equal(login.to_server.length, 0);
    authentication_free(&login);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scram_gives_the_example_of_rfc_7677),
        cmocka_unit_test(scram_refuses_a_bad_challenge),
        cmocka_unit_test(a_server_cannot_skip_its_part_of_lockgates_own_scram),
        cmocka_unit_test(only_a_client_that_needs_credentials_is_refused_for_giving_none),
        cmocka_unit_test(nothing_but_an_answer_reaches_the_server_before_the_session),
        cmocka_unit_test(a_relayed_client_that_binds_or_would_is_refused_unless_the_certificate_is_shared),
        cmocka_unit_test(neither_a_password_nor_a_token_is_asked_for_where_it_would_be_exposed),
        cmocka_unit_test(a_password_that_one_host_got_is_not_exposed_to_the_next),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
