FILESEXTRAPATHS:prepend := "${THISDIR}/files:"
SRC_URI:append:zynqmp = " file://ringlock.cfg"

# The kernel's own trees for the starter kits, each a module with its carrier card. system.cmd chooses among them.
KERNEL_DEVICETREE:zynqmp = "\
    xilinx/zynqmp-smk-k26-revA-sck-kr-g-revA.dtb xilinx/zynqmp-smk-k26-revA-sck-kr-g-revB.dtb \
    xilinx/zynqmp-smk-k26-revA-sck-kv-g-revA.dtb xilinx/zynqmp-smk-k26-revA-sck-kv-g-revB.dtb \
"
