# A tarball of the sources, and Debian packages.
.PHONY: dist deb

dist: ## a source tarball of the last commit, under BUILD
	@mkdir -p $(B)
	git archive --prefix=pgrepack_fmt-$(VERSION)/ -o $(B)/pgrepack_fmt-$(VERSION).tar.gz HEAD

deb: all ## Debian packages, under BUILD
	rm -rf $(B)/deb
	$(MAKE) -s install install-python DESTDIR=$(B)/deb/staged PREFIX=/usr LIBDIR=/usr/lib/$(shell dpkg-architecture -qDEB_HOST_MULTIARCH)
	packaging/make-debs $(B)/deb/staged $(B) $(VERSION) $(firstword $(subst ., ,$(SERVER_VERSION)))
