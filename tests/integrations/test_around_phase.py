"""`around_phase` on a real worker."""

SCRIPT = """
import contextvars, time, brakeline

tenant, bills = contextvars.ContextVar("tenant"), brakeline.Pipeline("bills", max_retries=0)

@brakeline.around_phase
async def with_tenant(ctx, call):
    tenant.set(ctx.payload["tenant"])
    try:
        return [*await call(), ctx.phase]
    finally:
        print("left", ctx.pipeline)

@bills.phase(timeout=1)
def plain(ctx, data):
    time.sleep(data["sleep"])
    return [tenant.get()]

@bills.phase
async def awaiting(ctx, data):
    return [*data, tenant.get()]

print(brakeline.run(bills, {"tenant": "a", "sleep": 0}).result)
(late,) = brakeline.run(bills, {"tenant": "a", "sleep": 60}).receipts
print(late.outcome, late.log)
"""


def test_a_wrapper_gets_each_phases_result_and_its_interruption(site, python):
    printed = site.call([python, "-c", SCRIPT], plugins="none").stdout
    assert printed == "['a', 'plain', 'a', 'awaiting']\ntimeout left bills\n\n"
