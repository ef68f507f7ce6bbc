# The card's boot script, which the module's U-Boot finds on partition 1. It only chooses a system, and then runs that
# system's own script, because no update replaces this one. boot-state describes the two variables.
#
# They are kept in sectors of the card, since U-Boot's own environment is in the module's flash, or nowhere.
${devtype} dev ${devnum}

setenv ringlock_main
for ringlock_sector in @FIRST_COPY@ @SECOND_COPY@; do
  if test "x${ringlock_main}" != xA && test "x${ringlock_main}" != xB; then
    setenv ringlock_other
    ${devtype} read ${fdt_addr_r} ${ringlock_sector} 1 && env import -t ${fdt_addr_r} 200 ringlock_main ringlock_other
  fi
done
if test "x${ringlock_main}" != xA && test "x${ringlock_main}" != xB; then
  setenv ringlock_main A
  setenv ringlock_other good
fi
if test ${ringlock_main} = A; then setenv ringlock_spare B; else setenv ringlock_spare A; fi

setenv ringlock_save 'mw.b ${fdt_addr_r} 0 200 && env export -t ${fdt_addr_r} ringlock_main ringlock_other && ${devtype} write ${fdt_addr_r} @SECOND_COPY@ 1 && ${devtype} write ${fdt_addr_r} @FIRST_COPY@ 1'

# Returns only if the system cannot be loaded.
setenv ringlock_start 'if test ${ringlock_slot} = A; then setenv ringlock_partition 2; else setenv ringlock_partition 3; fi; setenv ringlock_args root=PARTUUID=@DISK_ID@-0${ringlock_partition} rauc.slot=${ringlock_slot} ${ringlock_trial}; echo Ringlock: starting system ${ringlock_slot} ${ringlock_trial}; load ${devtype} ${devnum}:${ringlock_partition} ${pxefile_addr_r} /boot/system.scr && source ${pxefile_addr_r}'

if test "x${ringlock_other}" = xtry2 || test "x${ringlock_other}" = xtry1; then
  if test ${ringlock_other} = try2; then setenv ringlock_other try1; else setenv ringlock_other tried; fi
  # A try that cannot be counted is not made: it could repeat for ever.
  if run ringlock_save; then
    setenv ringlock_slot ${ringlock_spare}
    setenv ringlock_trial ringlock.trial
    run ringlock_start
    setenv ringlock_other tried
    run ringlock_save
  fi
fi

setenv ringlock_trial
setenv ringlock_slot ${ringlock_main}
run ringlock_start

if test "x${ringlock_other}" = xgood || test "x${ringlock_other}" = xunloadable; then
  setenv ringlock_other unloadable
  setenv ringlock_main ${ringlock_spare}
  setenv ringlock_slot ${ringlock_spare}
  run ringlock_save
  run ringlock_start
fi

# Otherwise U-Boot would go on to boot whatever the network offers.
echo Ringlock: no system on this card can be loaded
reset
