SUMMARY = "An MCP gateway that lets many agents share tools without losing an update"
# Ringlock's own, then those of the npm packages in the bundle.
LICENSE = "Apache-2.0 & 0BSD & BSD-2-Clause & BSD-3-Clause & BlueOak-1.0.0 & ISC & MIT"

require ringlock.inc
inherit systemd useradd

# The addon and the SQLite binding compile against the headers of the very Node that will load them.
DEPENDS = "nodejs u-boot-tools-native"

do_compile() {
    oe_runmake native boot-script NODE_HEADERS=${STAGING_INCDIR}/node
}

do_install() {
    oe_runmake install-service install-board
}

# A fixed number, because the data partition outlives the image.
# Its home is not the folder that upstreams write, because Node looks there for modules.
USERADD_PACKAGES = "${PN}"
GROUPADD_PARAM:${PN} = "--system --gid 875 ringlock"
USERADD_PARAM:${PN} = "--system --uid 875 --gid ringlock --no-create-home --home-dir /var/lib/ringlock --shell /sbin/nologin ringlock"

SYSTEMD_SERVICE:${PN} = "ringlock.service ringlock-card.service ringlock-confirm.service ringlock-console.service ringlock-fabric.service ringlock-provision.service"

FILES:${PN} += "${nonarch_libdir} /boot"
RDEPENDS:${PN} = "\
    bash bubblewrap coreutils findutils grep nodejs rauc sed systemd-extra-utils \
    e2fsprogs e2fsprogs-dumpe2fs e2fsprogs-e2fsck e2fsprogs-mke2fs e2fsprogs-tune2fs \
    util-linux-findmnt util-linux-mount util-linux-mountpoint util-linux-partx util-linux-setpriv \
    util-linux-sfdisk util-linux-umount \
"
