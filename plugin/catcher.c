/* Only a subtransaction's abort knows all that must be let go of, so one follows each error. */
#include "catcher.h"

#include "access/xact.h"
#include "executor/spi.h"

static ErrorData *attempt(risky_work work, void *context)
{
    MemoryContext caller = CurrentMemoryContext;
    ErrorData *volatile thrown = NULL;

    PG_TRY();
    {
        work(context);
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(caller);
        thrown = CopyErrorData();
        FlushErrorState();
    }
    PG_END_TRY();
    return thrown;
}

ErrorData *catch_in_subtransaction(risky_work work, void *context)
{
    MemoryContext caller = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;

    BeginInternalSubTransaction(NULL);
    MemoryContextSwitchTo(caller);

    ErrorData *thrown = attempt(work, context);

    RollbackAndReleaseCurrentSubTransaction();
    MemoryContextSwitchTo(caller);
    CurrentResourceOwner = owner;
    return thrown;
}

static void adopt(void *owner)
{
    ResourceOwnerNewParent(owner, CurrentResourceOwner);
}

/* The server aborts the transaction in which it decodes one, which ends this owner and this level of settings. */
static void set_point(catch_point *point)
{
    point->owner = ResourceOwnerCreate(CurrentResourceOwner, "pgrepack_fmt output");
    point->nest_level = NewGUCNestLevel();
    GetUserIdAndSecContext(&point->user, &point->security_context);
}

static void return_to_point(catch_point *point)
{
    catch_in_subtransaction(adopt, point->owner);
    point->owner = NULL;
    AtEOSubXact_SPI(false, GetCurrentSubTransactionId());
    AtEOXact_GUC(false, point->nest_level);
    SetUserIdAndSecContext(point->user, point->security_context);
}

ErrorData *catch_cheaply(catch_point *point, risky_work work, void *context)
{
    if (!point)
        return attempt(work, context);
    if (!point->owner)
        set_point(point);

    MemoryContext caller = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;

    CurrentResourceOwner = point->owner;

    ErrorData *thrown = attempt(work, context);

    CurrentResourceOwner = owner;
    if (thrown) {
        return_to_point(point);
        MemoryContextSwitchTo(caller);
    }
    return thrown;
}

void rethrow_if_passing(ErrorData *thrown)
{
    int category = thrown ? ERRCODE_TO_CATEGORY(thrown->sqlerrcode) : 0;

    if (category == ERRCODE_OPERATOR_INTERVENTION || category == ERRCODE_INSUFFICIENT_RESOURCES ||
        category == ERRCODE_TRANSACTION_ROLLBACK || category == ERRCODE_CONNECTION_EXCEPTION ||
        (thrown && (thrown->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE || thrown->sqlerrcode == ERRCODE_IO_ERROR)))
        ReThrowError(thrown);
}
