# Builds and installs the appliance from what scripts/bundle wrote, with no network. The recipes, the emulated board
# and an Ubuntu install all use these targets, so they share one layout.
BUNDLE ?= ../../build/bundle
BUILD ?= ../../build/system
BITSTREAM ?= ringlock.bit
NODE_HEADERS ?= /usr/include/node
ADDON_API ?= $(BUNDLE)/native/node-addon-api
CFLAGS ?= -O2
CXXFLAGS ?= -O2

sqlite = $(BUNDLE)/app/node_modules/better-sqlite3
app = $(DESTDIR)/usr/lib/ringlock
libexec = $(DESTDIR)/usr/libexec/ringlock
units = $(DESTDIR)/usr/lib/systemd/system
firmware = $(DESTDIR)/usr/lib/firmware

.PHONY: native firmware boot-script install-service install-board install-firmware
.DELETE_ON_ERROR:

native: $(BUILD)/ringlock.node $(BUILD)/better_sqlite3.node
firmware: $(BUILD)/ringlock.bin $(BUILD)/ringlock.dtbo
boot-script: $(BUILD)/system.scr

$(BUILD):
	mkdir -p $@

$(BUILD)/ringlock.node: $(wildcard $(BUNDLE)/native/src/*) | $(BUILD)
	$(CXX) $(CXXFLAGS) -std=c++17 -shared -fPIC -DNAPI_VERSION=8 -DNAPI_CPP_EXCEPTIONS -I$(NODE_HEADERS) \
		-I$(ADDON_API) $(filter %.cpp,$^) $(LDFLAGS) -o $@

# With the options of the package's own build, but without node-gyp, which would download headers.
$(BUILD)/sqlite3.o: $(sqlite)/deps/sqlite3/sqlite3.c | $(BUILD)
	$(CC) $(CFLAGS) -w -fPIC -fvisibility=hidden -DNDEBUG \
		$$(sed -n "s/^ *'\([A-Z][^']*\)',$$/-D\1/p" $(sqlite)/deps/defines.gypi) -c $< -o $@

$(BUILD)/better_sqlite3.node: $(sqlite)/src/better_sqlite3.cpp $(BUILD)/sqlite3.o
	$(CXX) $(CXXFLAGS) -w -std=c++20 -shared -fPIC -fno-rtti -fno-exceptions -DNDEBUG -DBUILDING_NODE_EXTENSION \
		-DNODE_GYP_MODULE_NAME=better_sqlite3 -I$(NODE_HEADERS) -I$(sqlite)/deps/sqlite3 $^ $(LDFLAGS) -o $@

$(BUILD)/ringlock.dtbo: $(BUNDLE)/ringlock.dtso | $(BUILD)
	dtc -@ -I dts -O dtb -o $@ $<

$(BUILD)/ringlock.bin: $(BITSTREAM) | $(BUILD)
	cp $< $(BUILD)/fabric.bit
	echo 'all: { fabric.bit }' >$(BUILD)/fabric.bif
	cd $(BUILD) && bootgen -arch zynqmp -w -image fabric.bif -o ringlock.bin

$(BUILD)/system.scr: system.cmd | $(BUILD)
	mkimage -A arm64 -T script -C none -d $< $@ >/dev/null

install-service:
	mkdir -p $(app)
	tar -c -C $(BUNDLE)/app --exclude=better-sqlite3/deps --exclude=better-sqlite3/src --mode=a-x,a+rX,go-w . | \
		tar -x -C $(app) --no-same-owner --preserve-permissions
	install -D $(BUILD)/ringlock.node $(app)/native/build/ringlock.node
	install -D $(BUILD)/better_sqlite3.node $(app)/node_modules/better-sqlite3/build/Release/better_sqlite3.node
	install -D -t $(DESTDIR)/usr/bin ringlock
	install -D -t $(libexec) sandbox
	install -D -m 644 -t $(DESTDIR)/usr/share/ringlock ringlock.yaml
	install -D -m 644 -t $(units) ringlock.service
	install -D -m 644 -t $(DESTDIR)/usr/lib/udev/rules.d 70-ringlock.rules
	install -D -m 644 modprobe.conf $(DESTDIR)/usr/lib/modprobe.d/ringlock.conf
	install -D -m 644 modules-load.conf $(DESTDIR)/usr/lib/modules-load.d/ringlock.conf

install-board:
	install -d $(DESTDIR)/var/lib/ringlock
	install -D -m 644 -t $(DESTDIR)/boot $(BUILD)/system.scr
	install -D -t $(DESTDIR)/usr/sbin ringlock-reset ringlock-update
	install -D -t $(libexec) boot-state check-bundle confirm data-partition factory-reset fan load-fabric mount-card provision \
		what-works
	install -D -m 644 -t $(libexec) layout.conf
	install -D -m 644 -t $(units) $(patsubst %,ringlock-%.service,card confirm console fabric provision)
	install -D -m 644 -t $(units)/ringlock.service.d on-board.conf
	install -D -m 644 fan.conf $(units)/fancontrol.service.d/ringlock.conf
	install -D -m 644 wait-online.conf $(units)/systemd-networkd-wait-online.service.d/ringlock.conf
	install -D -m 644 watchdog.conf $(DESTDIR)/usr/lib/systemd/system.conf.d/ringlock.conf
	install -D -m 644 sshd.conf $(DESTDIR)/etc/ssh/sshd_config.d/10-ringlock.conf

# The folder is the one that AMD's xmutil reads. The link is where the kernel looks for the overlay's firmware-name.
install-firmware:
	install -D -m 644 -t $(firmware)/xilinx/ringlock $(BUILD)/ringlock.bin $(BUILD)/ringlock.dtbo shell.json
	ln -sf xilinx/ringlock/ringlock.bin $(firmware)/ringlock.bin
