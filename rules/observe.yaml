# Observe only: the first step in production. lockgate refuses nothing, locks nothing and sets no timeout. It writes
# what it would have done to the audit log. Then run `lockgate audit report`, and `lockgate audit suggest` for rules.
mode: observe

# Number columns outside keys are watched for lost updates. `all` adds statuses, text and the like.
watch: numbers
