# Starts the system that holds this script. boot.cmd sets ringlock_partition and ringlock_args, and U-Boot reads
# card1_name and card1_rev from the carrier card. Only the emulated board sets ringlock_initrd and ringlock_extra.
if test "x${card1_name}" = xSCK-KR-G; then
  setenv ringlock_tree /boot/zynqmp-smk-k26-revA-sck-kr-g-revB.dtb
  test "x${card1_rev}" = xA && setenv ringlock_tree /boot/zynqmp-smk-k26-revA-sck-kr-g-revA.dtb
else
  setenv ringlock_tree /boot/zynqmp-smk-k26-revA-sck-kv-g-revB.dtb
  if test "x${card1_rev}" = xA || test "x${card1_rev}" = xZ; then
    setenv ringlock_tree /boot/zynqmp-smk-k26-revA-sck-kv-g-revA.dtb
  fi
fi

# A kernel that fails, or finds no root, restarts the board, which is what lets an update fall back.
setenv bootargs ${ringlock_args} ro rootwait=60 oops=panic panic=5 console=ttyPS1,115200 clk_ignore_unused
# No account has a password, and board.yaml's console_login needs the port to itself.
setenv bootargs ${bootargs} systemd.mask=serial-getty@ttyPS1.service ${ringlock_extra}

setenv ringlock_from ${devtype} ${devnum}:${ringlock_partition}
setenv ringlock_ramdisk -
if test "x${ringlock_initrd}" != x && load ${ringlock_from} ${ramdisk_addr_r} ${ringlock_initrd}; then
  setenv ringlock_ramdisk ${ramdisk_addr_r}:${filesize}
fi
if load ${ringlock_from} ${kernel_addr_r} /boot/Image && load ${ringlock_from} ${fdt_addr_r} ${ringlock_tree}; then
  # As AMD's script does: the power-management firmware takes no more configuration after this.
  zynqmp pmufw node close
  booti ${kernel_addr_r} ${ringlock_ramdisk} ${fdt_addr_r}
fi
