# packaging/dist defines the agentbox_* macros. The files are built already.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio
%global _rpmfilename %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm

Name: agentbox
Version: %{agentbox_version}
Release: 1
Summary: %{agentbox_summary}
License: Apache-2.0
AutoReqProv: no
Recommends: git-core, ca-certificates

%description
%{agentbox_summary}.

%install
mkdir -p %{buildroot}
cp -a %{agentbox_root}/usr %{buildroot}/

%files
/usr/bin/agentbox
/usr/share/doc/agentbox
/usr/share/man/man1/agentbox*
/usr/share/bash-completion/completions/agentbox
/usr/share/fish/vendor_completions.d/agentbox.fish
/usr/share/zsh/site-functions/_agentbox
