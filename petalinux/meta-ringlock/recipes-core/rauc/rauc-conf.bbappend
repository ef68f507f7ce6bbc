# system.conf, and ca.cert.pem, which scripts/image takes from its --certificate.
FILESEXTRAPATHS:prepend := "${RINGLOCK_SOURCE}/petalinux/system/rauc:${RINGLOCK_INPUTS}:"
