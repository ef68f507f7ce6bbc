SUMMARY = "The Ringlock appliance for the KV260 and KR260"
LICENSE = "Apache-2.0"

inherit core-image

COMPATIBLE_MACHINE = "zynqmp"

IMAGE_FEATURES = "read-only-rootfs ssh-server-openssh"
IMAGE_INSTALL = "\
    packagegroup-core-boot kernel-devicetree kernel-image kernel-modules \
    avahi-daemon ca-certificates lmsensors-fancontrol openssh-sftp-server rauc rauc-conf \
    ringlock ringlock-firmware \
"
IMAGE_LINGUAS = ""

# It would call every system good as soon as it starts. ringlock-confirm.service waits for a healthy one.
BAD_RECOMMENDATIONS += "rauc-mark-good"

# The result is one system, with its kernel. scripts/image makes the card and the update from it, so no layer has a say
# in the layout. The boot firmware is in the module, and is not built.
require ${RINGLOCK_SOURCE}/petalinux/system/layout.conf
IMAGE_FSTYPES:forcevariable = "ext4"
IMAGE_ROOTFS_MAXSIZE:forcevariable = "${@int(d.getVar('RINGLOCK_SYSTEM_SIZE')) * 1024}"
EXTRA_IMAGEDEPENDS:forcevariable = ""

# AMD's distributions add an administrator with an empty password, and their sample settings open the root account.
EXTRA_USERS_PARAMS:forcevariable = ""
EXTRA_USERS_SUDOERS:forcevariable = ""
EXTRA_IMAGE_FEATURES:forcevariable = ""

name_the_host() {
    echo ringlock >${IMAGE_ROOTFS}${sysconfdir}/hostname
}
ROOTFS_POSTPROCESS_COMMAND += "name_the_host"

refuse_passwords() {
    if grep -v '^[^:]*:[*!]' ${IMAGE_ROOTFS}${sysconfdir}/shadow; then
        bbfatal "The accounts above are not locked, and this image must have no default password"
    fi
}
IMAGE_PREPROCESS_COMMAND += "refuse_passwords"

do_hand_over() {
    cp --dereference ${DEPLOY_DIR_IMAGE}/${IMAGE_LINK_NAME}.ext4 ${RINGLOCK_INPUTS}/system.img
}
do_hand_over[nostamp] = "1"
addtask hand_over after do_image_complete before do_build

# What BitBake has made of every layer's settings, for scripts/image to check before it builds.
python do_report() {
    names = '''BAD_RECOMMENDATIONS DISTRO_FEATURES IMAGE_FEATURES IMAGE_FSTYPES IMAGE_PKGTYPE IMAGE_ROOTFS_MAXSIZE
               KERNEL_IMAGETYPE LAYERSERIES_CORENAMES MACHINE PACKAGE_INSTALL
               VIRTUAL-RUNTIME_init_manager XILINX_RELEASE_VERSION'''
    with open(d.expand('${RINGLOCK_INPUTS}/resolved'), 'w') as file:
        for name in names.split():
            print(name, *(d.getVar(name) or '').split(), file=file)
}
do_report[nostamp] = "1"
addtask report
