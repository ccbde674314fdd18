module example.com/dirsoak

go 1.26.8

require github.com/leasesoak/leasesoak v0.0.0

// In a module of your own, drop this line and require a release.
replace github.com/leasesoak/leasesoak => ../..
