package filesync

import "testing"

func TestDecide(t *testing.T) {
	// Rows are the host's Change and columns the replica's.
	for _, test := range []struct {
		Comparison
		expected [3][3]Action
	}{
		{Comparison{}, [3][3]Action{{Accept, Export, Export}, {Import, Import, Export}, {Import, Import, Merge}}},
		{Comparison{SameTime: true}, [3][3]Action{{Accept, Export, Export}, {Import, Import, Export}, {Import, Import, Merge}}},
		{Comparison{SameContent: true}, [3][3]Action{{Accept, Export, Export}, {Import, Import, Export}, {Import, Import, Accept}}},
		{Comparison{SameContent: true, SameTime: true}, [3][3]Action{}},
		{Comparison{HostWins: true}, [3][3]Action{{Accept, Import, Import}, {Import, Import, Import}, {Import, Import, Import}}},
		{Comparison{HostWins: true, SameContent: true}, [3][3]Action{{Accept, Import, Import}, {Import, Import, Import}, {Import, Import, Import}}},
		{Comparison{HostWins: true, SameContent: true, SameTime: true}, [3][3]Action{}},
	} {
		for host, row := range test.expected {
			for replica, expected := range row {
				test.Host, test.Replica = Change(host), Change(replica)
				if actual := Decide(test.Comparison); actual != expected {
					t.Errorf("Decide(%+v) = %d, expected %d", test.Comparison, actual, expected)
				}
			}
		}
	}
}
