LIC_FILES_CHKSUM = "file://bundle/app/LICENSE;md5=3b83ef96387f14655fc854ddc3c6bd57"

def ringlock_version(d):
    import json
    manifest = d.expand('${RINGLOCK_SOURCE}/package.json')
    bb.parse.mark_dependency(d, manifest)
    with open(manifest) as file:
        return json.load(file)['version']

PV = "${@ringlock_version(d)}"

FILESEXTRAPATHS:prepend := "${RINGLOCK_SOURCE}/petalinux:${RINGLOCK_INPUTS}:"
SRC_URI = "file://system;subdir=${BP} file://bundle.tar.gz;subdir=${BP}"
B = "${WORKDIR}/build"

inherit features_check
REQUIRED_DISTRO_FEATURES = "systemd usrmerge"

EXTRA_OEMAKE = "-C ${S}/system BUNDLE=${S}/bundle BUILD=${B} DESTDIR=${D}"
do_configure[noexec] = "1"
