#include "state/transaction.h"

void transaction_start(Transaction *transaction)
{
    if (transaction->status != TRANSACTION_NONE)
        return;
    transaction->status = TRANSACTION_IMPLICIT;
    transaction->isolation = transaction->level.now.default_isolation;
    transaction->level.is_read_only = transaction->level.now.is_read_only_by_default;
    transaction->at_start = transaction->level.now;
}

void transaction_end(Transaction *transaction, bool commits)
{
    if (transaction->status == TRANSACTION_NONE)
        return;
    Settings settings = commits ? transaction->level.at_commit : transaction->at_start;
    *transaction = (Transaction){.level = {.now = settings, .at_commit = settings}};
}

static void reset_lock_timeout(Settings *settings, const Settings *login)
{
    settings->lock_timeout = login->lock_timeout;
    settings->own_lock_timeout = login->own_lock_timeout;
    settings->has_own_lock_timeout = login->has_own_lock_timeout;
}

static void update_settings(Settings *settings, const SettingUpdate *update, const Settings *login)
{
    switch (update->name) {
    case SETTING_UNKNOWN:
        settings->is_known = false;
        break;
    case SETTING_ALL:
        settings->search_path = login->search_path;
        settings->default_isolation = login->default_isolation;
        settings->is_read_only_by_default = login->is_read_only_by_default;
        reset_lock_timeout(settings, login);
        break;
    case SETTING_SEARCH_PATH:
        settings->search_path = update->is_reset ? login->search_path : update->value;
        break;
    case SETTING_ROLE:
        settings->role = update->is_reset ? login->role : update->value;
        break;
    case SETTING_SESSION_USER:
        settings->session_user = update->is_reset ? login->session_user : update->value;
        settings->role = update->is_reset ? login->role : 0;
        break;
    case SETTING_LOCK_TIMEOUT:
        settings->lock_timeout = settings->own_lock_timeout = (uint32_t)update->value;
        settings->has_own_lock_timeout = true;
        if (update->is_reset)
            reset_lock_timeout(settings, login);
        break;
    case SETTING_INJECTED_LOCK_TIMEOUT:
        settings->lock_timeout = (uint32_t)update->value;
        break;
    case SETTING_DEFAULT_ISOLATION:
        settings->default_isolation = update->is_reset ? login->default_isolation : (Isolation)update->value;
        break;
    case SETTING_DEFAULT_READ_ONLY:
        settings->is_read_only_by_default = update->is_reset ? login->is_read_only_by_default : update->value != 0;
        break;
    default:
        break;
    }
}

void transaction_set(Transaction *transaction, const SettingUpdate *update, const Settings *login)
{
    transaction_start(transaction);
    if (update->name == SETTING_ISOLATION)
        transaction->isolation = update->is_reset ? ISOLATION_READ_COMMITTED : (Isolation)update->value;
    if (update->name == SETTING_READ_ONLY)
        transaction->level.is_read_only = !update->is_reset && update->value;
    update_settings(&transaction->level.now, update, login);
    if (!update->is_local)
        update_settings(&transaction->level.at_commit, update, login);
}

static void set_modes(Transaction *transaction, const Facts *facts, bool as_default, const Settings *login)
{
    SettingUpdate isolation = {as_default ? SETTING_DEFAULT_ISOLATION : SETTING_ISOLATION, .value = facts->isolation};
    SettingUpdate read_only = {as_default ? SETTING_DEFAULT_READ_ONLY : SETTING_READ_ONLY,
                               .value = facts->access_mode == ACCESS_MODE_READ_ONLY};
    if (facts->isolation != ISOLATION_UNSTATED)
        transaction_set(transaction, &isolation, login);
    if (facts->access_mode != ACCESS_MODE_UNSTATED)
        transaction_set(transaction, &read_only, login);
}

static void finish(Transaction *transaction, const Facts *facts)
{
    Isolation isolation = transaction->isolation;
    bool is_read_only = transaction->level.is_read_only;
    transaction_end(transaction, facts->kind == STATEMENT_COMMIT && transaction->status != TRANSACTION_FAILED);
    if (!facts->chains)
        return;
    transaction_start(transaction);
    transaction->status = TRANSACTION_OPEN;
    transaction->isolation = isolation;
    transaction->level.is_read_only = is_read_only;
}

void transaction_apply(Transaction *transaction, const Facts *facts, const Settings *login)
{
    transaction_start(transaction);
    transaction->has_changed_schema |= facts->changes_schema;
    transaction->has_changed_shared_schema |= facts->changes_schema && !facts->makes_temporary;
    switch (facts->kind) {
    case STATEMENT_BEGIN:
        if (transaction->status == TRANSACTION_IMPLICIT)
            transaction->status = TRANSACTION_OPEN;
        set_modes(transaction, facts, false, login);
        break;
    case STATEMENT_SET_TRANSACTION:
    case STATEMENT_SET_CHARACTERISTICS:
        set_modes(transaction, facts, facts->kind == STATEMENT_SET_CHARACTERISTICS, login);
        break;
    case STATEMENT_COMMIT:
    case STATEMENT_ROLLBACK:
        finish(transaction, facts);
        break;
    case STATEMENT_ROLLBACK_TO:
        transaction->status = TRANSACTION_OPEN;
        break;
    case STATEMENT_DISCARD_ALL:
        transaction->level.now = transaction->level.at_commit = *login;
        transaction_end(transaction, true);
        break;
    case STATEMENT_DO:
        transaction->level.now.is_known = transaction->level.at_commit.is_known = false;
        break;
    default:
        break;
    }
}
