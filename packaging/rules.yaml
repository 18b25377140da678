# The rules of the lockgate service. As it stands, number columns are watched and lock waits are limited.
# `lockgate init` prints starter rules from a schema, and /usr/share/lockgate/rules has ready-made files.
# After a change: systemctl reload lockgate

mode: enforce # observe changes nothing, and only writes the audit log
